"use strict";

// Thousands of findings at once would make each key press slow.
const AT_A_TIME = 100;
const all = (root, selector) => [...root.querySelectorAll(selector)];

function wordsIn(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const parts = [];
  while (walker.nextNode()) {
    if (!walker.currentNode.parentNode.matches("dt, summary")) parts.push(walker.currentNode.data);
  }
  return parts.join(" ").toLowerCase();
}

function setUpFilters(section) {
  const bar = section.querySelector(".filters");
  if (!bar) return;
  const items = all(section, ".item");
  const chips = all(bar, ".chip");
  const search = bar.querySelector("input");
  const more = section.querySelector(".more");
  const chosen = (name) => bar.querySelector(`[name=${name}]`)?.value ?? "";
  let texts;
  let room;

  function show() {
    const pressed = chips.filter((chip) => chip.getAttribute("aria-pressed") === "true").map((chip) => chip.dataset.value);
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const rule = chosen("rule");
    const subjects = new Set(chosen("subjects").split(" ").filter(Boolean));
    if (words.length) texts ??= items.map(wordsIn);
    let count = 0;
    items.forEach((item, index) => {
      const fits =
        (!pressed.length || pressed.includes(item.dataset.value)) &&
        (!rule || item.dataset.rule === rule) &&
        (!subjects.size || item.dataset.subjects.split(" ").some((number) => subjects.has(number))) &&
        words.every((word) => texts[index].includes(word));
      item.hidden = !fits || ++count > room;
    });
    bar.querySelector("output").value = `${count.toLocaleString("en")} of ${items.length.toLocaleString("en")}`;
    if (more) more.hidden = count <= room;
  }

  function restart() {
    room = more ? AT_A_TIME : Infinity;
    show();
  }

  for (const chip of chips) {
    chip.addEventListener("click", () => {
      chip.setAttribute("aria-pressed", chip.getAttribute("aria-pressed") !== "true");
      restart();
    });
  }
  bar.addEventListener("input", restart);
  bar.addEventListener("change", restart);
  more?.addEventListener("click", () => {
    room += 5 * AT_A_TIME;
    show();
  });
  bar.hidden = false;
  restart();
}

// A row of a table leads to the findings of its subjects, which may be several.
function showFindingsOf(link) {
  const bar = document.querySelector("#findings .filters");
  const select = bar.querySelector("[name=subjects]");
  if (!select) return;
  if (![...select.options].some((option) => option.value === link.dataset.subjects)) {
    select.add(new Option(link.textContent, link.dataset.subjects));
  }
  for (const chip of all(bar, ".chip")) chip.setAttribute("aria-pressed", false);
  for (const field of all(bar, "input, select")) field.value = "";
  select.value = link.dataset.subjects;
  bar.dispatchEvent(new Event("change"));
}

function setUpGraph(graph) {
  const edges = all(graph, ".edge");
  const nodes = all(graph, ".node");
  for (const node of nodes) {
    node.addEventListener("pointerenter", () => {
      const own = edges.filter(({ dataset }) => [dataset.from, dataset.to].includes(node.dataset.node));
      const near = new Set([node.dataset.node, ...own.flatMap(({ dataset }) => [dataset.from, dataset.to])]);
      for (const edge of edges) edge.classList.toggle("faded", !own.includes(edge));
      for (const other of nodes) other.classList.toggle("faded", !near.has(other.dataset.node));
    });
    node.addEventListener("pointerleave", () => all(graph, ".faded").forEach((one) => one.classList.remove("faded")));
  }
}

// On a narrow screen, what is wrong may lie beyond the edge of its figure.
function revealFaults(root) {
  for (const frame of all(root, ".scroll")) {
    const fault = frame.querySelector(".node.error, .grid td.error") ?? frame.querySelector(".node.warning");
    const beyond = fault ? fault.getBoundingClientRect().right - frame.getBoundingClientRect().right + 12 : 0;
    if (beyond > 0) frame.scrollLeft += beyond;
  }
}

all(document, ".filtered").forEach(setUpFilters);
all(document, ".graph").forEach(setUpGraph);
for (const map of all(document, ".map")) map.addEventListener("toggle", () => revealFaults(map));
document.addEventListener("click", ({ target }) => {
  if (target.matches("a[data-subjects]")) showFindingsOf(target);
});
revealFaults(document);
