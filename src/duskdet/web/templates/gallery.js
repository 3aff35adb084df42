// Draws the gallery from the JSON in the page. Names go in through textContent only, so they stay text.
"use strict";
const viewer = JSON.parse(document.getElementById("viewer").textContent);
const KINDS = {
  label: ["labelled", "#ffc400"],
  hit: ["found", "#19c95a"],
  miss: ["missed", "#ffc400"],
  alarm: ["false alarm", "#ff3b30"],
  misplaced: ["badly placed", "#ff8a2a"],
  class: ["wrong class", "#c86bff"],
  duplicate: ["duplicate", "#3d8bff"],
  suspect: ["likely label error", "#00d5e6"],
};
const control = (id) => document.getElementById(id);

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function marksOf(scene) {
  const set = control("threshold") ? Number(control("threshold").value) : scene.threshold;
  const threshold = set === undefined ? undefined : Math.fround(set);
  const marks = threshold === undefined
    ? scene.labels.map((label) => ({ ...label, kind: "label" }))
    : [
        ...scene.labels.filter((label) => label.foundAt < threshold).map((label) => ({ ...label, kind: "miss" })),
        ...scene.detections.filter((found) => found.score >= threshold).map((found) => (found.suspect ? { ...found, kind: "suspect" } : found)),
      ];
  const wanted = control("class").value;
  return marks.filter((mark) => wanted === "" || mark.class === Number(wanted));
}

function drawMark(svg, mark) {
  const [name, stroke] = KINDS[mark.kind];
  const style = { class: `mark ${mark.kind}`, stroke, "stroke-dasharray": mark.kind === "miss" ? "5 2" : "none" };
  const [left, top, , , right, bottom] = mark.shape;
  const node = viewer.points
    ? add(svg, "circle", { ...style, cx: (left + right) / 2, cy: (top + bottom) / 2, r: (right - left) / 5 })
    : add(svg, "polygon", { ...style, points: mark.shape.join(" ") });
  add(node, "title", {}, `${viewer.classes[mark.class]}: ${name}${mark.score ? `, score ${mark.score.toFixed(2)}` : ""}`);
}

function update(cards) {
  const filter = control("kind")?.value;
  const passes = (mark) => !filter || (filter === "false" ? !["hit", "miss"].includes(mark.kind) : mark.kind === filter);
  const present = new Set();
  if (control("threshold")) control("threshold-value").textContent = Number(control("threshold").value).toFixed(2);
  for (const { scene, card, svg, caption } of cards) {
    const marks = marksOf(scene);
    card.hidden = !viewer.columns && Boolean(filter || control("class").value) && !marks.some(passes);
    svg.replaceChildren();
    const counts = {};
    for (const mark of marks) {
      drawMark(svg, mark);
      counts[mark.kind] = (counts[mark.kind] || 0) + 1;
      if (!card.hidden) present.add(mark.kind);
    }
    const told = Object.keys(KINDS).filter((kind) => counts[kind]).map((kind) => `${KINDS[kind][0]}: ${counts[kind]}`);
    caption.textContent = [scene.id, told.join(", ")].filter(Boolean).join(" · ");
  }
  control("legend").replaceChildren();
  for (const kind of Object.keys(KINDS).filter((kind) => present.has(kind))) {
    const entry = add(control("legend"), "span");
    add(entry, "i").style.color = KINDS[kind][1];
    entry.append(KINDS[kind][0]);
  }
  if (cards.every(({ card }) => card.hidden)) control("legend").textContent = "None of these scenes matches.";
}

if (viewer.scenes.length) {
  const gallery = control("gallery");
  if (viewer.columns) gallery.style.gridTemplateColumns = `repeat(${viewer.columns}, minmax(260px, 1fr))`;
  const cards = viewer.scenes.map((scene) => {
    const card = add(gallery, "figure", { class: "card scene" });
    const stage = add(card, "div", { class: "stage" });
    const pictures = viewer.pictures ? viewer.pictures[scene.pictures] : scene.pictures;
    pictures.forEach((src, index) => add(stage, "img", { src, alt: scene.cameras[index], class: index ? "second" : "first" }));
    if (!viewer.columns) card.addEventListener("click", () => card.classList.toggle("large"));
    const svg = add(stage, "svg", { viewBox: `0 0 ${scene.size.join(" ")}`, preserveAspectRatio: "none" });
    return { scene, card, svg, caption: add(card, "figcaption") };
  });
  const swipe = () => gallery.style.setProperty("--swipe", `${control("swipe").value}%`);
  control("swipe-control").hidden = viewer.scenes.every((scene) => scene.cameras.length < 2);
  control("controls").addEventListener("input", (event) => (event.target.id === "swipe" ? swipe() : update(cards)));
  swipe();
  update(cards);
}
