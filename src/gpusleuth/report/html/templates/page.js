"use strict";

const collator = new Intl.Collator("en", { numeric: true });

// A figure that is not known has no key, and its row goes last in either direction.
function sortKey(cell, figuresBy) {
  if (cell.classList.contains("figure")) {
    return figuresBy in cell.dataset ? Number(cell.dataset[figuresBy]) : null;
  }
  return "rank" in cell.dataset ? Number(cell.dataset.rank) : cell.textContent;
}

function compareKeys(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function enliven(resources) {
  const controls = resources.querySelector(".controls");
  if (!controls) return;
  const filter = controls.querySelector("input");
  const tally = controls.querySelector("output");
  const figuresBy = controls.querySelector("select");
  const body = resources.querySelector("tbody");
  const rows = [...body.rows];
  const everything = tally.value;
  let sortedBy = null;

  function sort() {
    if (!sortedBy) return;
    const sign = sortedBy.getAttribute("aria-sort") === "ascending" ? 1 : -1;
    const keyed = rows.map((row) => [sortKey(row.cells[sortedBy.cellIndex], figuresBy?.value), row]);
    keyed.sort(([a], [b]) => compareKeys(a, b, sign));
    body.replaceChildren();
    for (const [, row] of keyed) body.append(row);
  }

  function choose(heading) {
    const current = heading.getAttribute("aria-sort");
    const descends = current ? current === "ascending" : heading.classList.contains("figure");
    sortedBy?.removeAttribute("aria-sort");
    sortedBy = heading;
    heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
    sort();
  }

  function narrow() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    let shown = 0;
    for (const row of rows) {
      const texts = [row.cells[0].title, ...[...row.cells].map((cell) => cell.textContent)];
      const text = texts.join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
      shown += !row.hidden;
    }
    tally.value = words.length ? `${shown.toLocaleString("en")} of ${everything}` : everything;
  }

  for (const heading of resources.querySelectorAll("thead th")) {
    heading.addEventListener("click", () => choose(heading));
  }
  figuresBy?.addEventListener("change", sort);
  filter.addEventListener("input", narrow);
  controls.hidden = false;
}

function centre(cell) {
  const panel = cell.closest(".panel");
  const labels = cell.parentElement.cells[0].offsetWidth;
  panel.scrollLeft = cell.offsetLeft - (panel.clientWidth + labels - cell.offsetWidth) / 2;
}

document.querySelectorAll(".resources").forEach(enliven);
const sought = document.querySelector(".strip td.sought");
if (sought) centre(sought);
