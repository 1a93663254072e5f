site_name: nnapi
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also works as files
hooks:
  - scripts/docs/mkdocs_hooks.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Paths are from the repository's root: see the hook.
nav:
  - Home: README.md
  - docs/install.md
  - Guides:
      - docs/guides/pytorch-to-web.md
      - docs/guides/quantization.md
      - docs/guides/language-model.md
      - docs/guides/converter.md
      - docs/guides/porting-javascript.md
      - docs/guides/own-backend.md
  - Reference:
      - docs/api.md
      - docs/operators.md
      - docs/cli.md
      - Models:
          - docs/exporters.md
          - docs/onnx.md
          - docs/quantized.md
          - docs/streams.md
          - docs/images.md
      - Checking:
          - docs/diff.md
          - docs/tolerances.md
          - docs/conformance.md
      - The web:
          - docs/export.md
          - docs/browser.md
          - docs/polyfill.md
      - In production:
          - docs/services.md
          - docs/performance.md
          - docs/formats.md
  - Internals:
      - docs/architecture.md
      - docs/passes.md
      - docs/importer.md
      - docs/wasm.md
      - docs/webgpu.md
      - docs/onnxruntime.md
      - docs/javascript.md
      - docs/contributing.md
