// Adds sorting and filters to a table that is whole without them.
for (const box of document.querySelectorAll(".sortable")) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows];
  const headers = [...box.querySelectorAll("thead th")];
  const filters = box.querySelector(".filters");
  const make = (tag, values) => Object.assign(document.createElement(tag), values);
  const text = (row, column) => row.cells[column].textContent;
  const words = new Intl.Collator("en", { numeric: true });
  const count = make("output");
  const tests = [];

  function addFilter(name, control, test) {
    control.ariaLabel = name;
    filters.appendChild(make("label", { textContent: name })).append(control);
    tests.push((row) => !control.value || test(row, control.value));
  }

  function filter() {
    for (const row of rows) row.hidden = !tests.every((test) => test(row));
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  }

  function sort(header, column) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const values = new Map(rows.map((row) => [row, row.cells[column].dataset.order ?? text(row, column)]));
    const numbers = [...values.values()].every((value) => !isNaN(value));
    const compare = numbers ? (a, b) => (+a > +b) - (+a < +b) : words.compare;
    // A missing figure comes last either way.
    const order = (a, b) => !a - !b || sign * compare(a, b);
    const sorted = [...body.rows].sort((a, b) => order(values.get(a), values.get(b)));
    body.replaceChildren(...sorted);
  }

  addFilter("Search", make("input", { type: "search" }), (row, wanted) => {
    const line = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    return wanted.toLowerCase().split(/\s+/).every((word) => line.includes(word));
  });
  headers.forEach((header, column) => {
    const name = header.textContent;
    header.replaceChildren(make("button", { textContent: name, onclick: () => sort(header, column) }));
    const values = new Set(rows.map((row) => text(row, column)));
    if (column > 0 && header.matches(".label") && values.size > 1 && values.size <= 40) {
      const select = make("select");
      select.append(new Option("all", ""), ...[...values].map((value) => new Option(value, value)));
      addFilter(name, select, (row, wanted) => text(row, column) === wanted);
    }
  });
  filters.append(count);
  filters.addEventListener("input", filter);
  filter();
}
