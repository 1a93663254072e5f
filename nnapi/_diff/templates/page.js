const table = document.getElementById("nodes");
const headers = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies[0].rows];

// Numbers sort largest first, since the worst nodes are the ones looked for.
function sortBy(header) {
  const cells = rows.map((row) => row.cells[header.cellIndex]);
  const numeric = cells.every((cell) => "key" in cell.dataset);
  const descending = header.ariaSort ? header.ariaSort === "ascending" : numeric && header.cellIndex > 0;
  const key = (cell) => (numeric ? Number(cell.dataset.key.replace("inf", "Infinity")) : cell.textContent);
  const sign = descending ? -1 : 1;
  cells.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
  for (const cell of cells) table.tBodies[0].append(cell.parentElement);
  for (const other of headers) other.ariaSort = null;
  header.ariaSort = descending ? "descending" : "ascending";
}

for (const header of headers) header.addEventListener("click", () => sortBy(header));

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
});
