/** @typedef {string | [string, number]} Cell Text, perhaps with the number that it sorts by. */
/**
 * @typedef {object} Row
 * @property {string} id
 * @property {boolean} faulty
 * @property {Cell[]} cells
 */

const PAGE = 200;

/** @param {Cell} cell */
const textOf = (cell) => (typeof cell === "string" ? cell : cell[0]);
/** @param {Cell} cell */
const keyOf = (cell) => (typeof cell === "string" ? cell : cell[1]);

/**
 * Shows a table a page at a time, since a browser takes seconds to lay out thousands of rows.
 * @param {Element} section
 */
function manage(section) {
  const [table] = section.getElementsByTagName("table");
  const [filter] = section.getElementsByTagName("input");
  const [status] = section.getElementsByTagName("output");
  const [previous, next] = section.getElementsByTagName("button");
  const [data] = section.getElementsByTagName("script");
  const headers = [...table.rows[0].cells];
  /** @type {Row[]} */
  const rows = JSON.parse(data.text);
  const named = headers.findIndex((header) => header.className === "text");
  let first = 0;

  /** @param {number} start */
  function show(start) {
    const wanted = filter.value.toLowerCase();
    const matching = rows.filter((row) =>
      row.cells.some((cell) => textOf(cell).toLowerCase().includes(wanted)),
    );
    const shown = matching.slice(start, start + PAGE);
    first = start;
    table.tBodies[0].replaceChildren();
    for (const { id, faulty, cells } of shown) {
      const row = Object.assign(table.tBodies[0].insertRow(), { id });
      row.className = faulty ? "faulty" : "sound";
      cells.forEach((cell, column) => {
        const className = column === named ? "name" : headers[column].className;
        Object.assign(row.insertCell(), { className, textContent: textOf(cell) });
      });
    }
    previous.disabled = start === 0;
    next.disabled = start + PAGE >= matching.length;
    const range = shown.length ? `${start + 1} to ${start + shown.length}` : "none";
    status.value = `${range} of ${matching.length}`;
  }

  /**
   * Errors sort largest first, since the worst are the ones looked for.
   * @param {HTMLTableCellElement} header
   */
  function sortBy(header) {
    const column = header.cellIndex;
    const isError = header.className === "number" && column > 0;
    const descending = header.ariaSort ? header.ariaSort === "ascending" : isError;
    rows.sort((a, b) => {
      const [left, right] = [keyOf(a.cells[column]), keyOf(b.cells[column])];
      return (descending ? -1 : 1) * (Number(left > right) - Number(left < right));
    });
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = descending ? "descending" : "ascending";
    show(0);
  }

  // Before the browser follows a dot's link, so that the row is there.
  document.addEventListener("click", ({ target }) => {
    const link = target instanceof Element && target.closest("a")?.getAttribute("href");
    const index = link ? rows.findIndex((row) => `#${row.id}` === link) : -1;
    if (index < 0) return;
    filter.value = "";
    show(index - (index % PAGE));
  });
  for (const header of headers) header.addEventListener("click", () => sortBy(header));
  filter.addEventListener("input", () => show(0));
  previous.addEventListener("click", () => show(first - PAGE));
  next.addEventListener("click", () => show(first + PAGE));
  show(0);
}

document.querySelectorAll(".long").forEach(manage);
