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

function matching(rows, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return rows.filter((row) => {
    const texts = [row.cells[0].title, ...[...row.cells].map((cell) => cell.textContent)];
    const text = texts.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function sorted(rows, heading, figuresBy) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  return rows
    .map((row) => [sortKey(row.cells[heading.cellIndex], figuresBy), row])
    .sort(([a], [b]) => compareKeys(a, b, sign))
    .map(([, row]) => row);
}

function enliven(resources) {
  const [controls, filter, tally, figuresBy, showAll] =
    [".controls", "input", "output", "select", ".show-all"].map((s) => resources.querySelector(s));
  if (!controls) return;
  const body = resources.querySelector("tbody");
  const rows = [...body.rows];
  const everything = tally.value;
  let sortedBy = null;

  function redraw() {
    const kept = filter.value ? matching(rows, filter.value) : rows;
    body.replaceChildren();
    const ordered = document.createDocumentFragment();
    for (const row of sortedBy ? sorted(kept, sortedBy, figuresBy?.value) : kept) ordered.append(row);
    body.append(ordered);
    tally.value = filter.value ? `${kept.length.toLocaleString("en")} of ${everything}` : everything;
  }

  function sortBy(heading) {
    const current = heading.getAttribute("aria-sort");
    const descends = current ? current === "ascending" : heading.classList.contains("figure");
    sortedBy?.removeAttribute("aria-sort");
    sortedBy = heading;
    heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
    redraw();
  }

  for (const heading of resources.querySelectorAll("thead th")) {
    heading.addEventListener("click", () => sortBy(heading));
  }
  figuresBy?.addEventListener("change", redraw);
  filter.addEventListener("input", redraw);
  showAll.addEventListener("click", () => resources.classList.remove("abridged"));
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
