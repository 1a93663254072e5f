"""The matrix as one HTML page that needs no other file."""

from jinja2 import Environment

from nnapi._conform.matrix import Matrix

_TEMPLATE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>WebNN conformance</title>
<style>
  :root { color-scheme: light dark; }
  body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 60rem;
         padding: 0 1rem; }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
  th, td { border-bottom: 1px solid #8884; padding: .2rem .9rem; text-align: right; }
  th:first-child { text-align: left; }
  tbody th { font-family: ui-monospace, monospace; font-weight: normal; }
  thead { background: Canvas; position: sticky; top: 0; }
  .passed { background: #2a42; }
  .failed { background: #e335; font-weight: bold; }
  dt { font-weight: bold; margin-top: .5rem; }
  dt, dd { overflow-wrap: anywhere; }
</style>
{% macro cell(column, index, operator) %}
{% set passed, count = column.score(operator) %}
{% if passed == count %}
<td class="passed">{{ passed }} / {{ count }}
{% else %}
<td class="failed"><a href="#b{{ index }}-{{ operator or "" }}">{{ passed }} / {{ count }}</a>
{% endif %}
{% endmacro %}
<h1>WebNN conformance: {{ "every case passes" if matrix.ok else "some cases fail" }}</h1>
<dl>
{% for name, column in matrix.columns.items() %}
<dt>{{ name }}<dd>{{ column.description }}
{% endfor %}
</dl>
{% for note in matrix.notes %}
<p>{{ note }}</p>
{% endfor %}
<table>
<thead><tr><th>Cases passed{% for name in matrix.columns %}<th>{{ name }}{% endfor %}</thead>
{% for operator in [none] + matrix.operators %}
<tr><th>{{ operator or "all" }}
{% for column in matrix.columns.values() %}{{ cell(column, loop.index, operator) }}{% endfor %}
{% endfor %}
</table>
{% for name, column in matrix.columns.items() %}
{% set index = loop.index %}
{% if column.failures %}
<h2 id="b{{ index }}-">Failures on {{ name }}</h2>
{% for operator, failures in column.failures | groupby("operator") %}
<h3 id="b{{ index }}-{{ operator }}">{{ operator }}</h3>
<dl>{% for failure in failures %}<dt>{{ failure.case }}<dd>{{ failure.reason }}{% endfor %}</dl>
{% endfor %}
{% endif %}
{% endfor %}
</html>
"""


def render_page(matrix: Matrix) -> bytes:
    template = Environment(autoescape=True, trim_blocks=True).from_string(_TEMPLATE)
    return template.render(matrix=matrix).encode(errors="backslashreplace")
