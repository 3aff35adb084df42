// The report's gallery: a card for each scene, the filters, and the dialog in which a scene is zoomed.
"use strict";

const report = JSON.parse(byId("viewer").textContent);
const FALSE_ALARMS = ["alarm", "misplaced", "class", "duplicate", "suspect"];
const KINDS = {
  hit: { name: "found", colour: "#19c95a", meaning: "A detection that matches a label." },
  miss: { name: "missed", colour: "#ffc400", meaning: "A label that no detection matches at this threshold." },
  alarm: { name: "false alarm", colour: "#ff3b30", meaning: "A detection where nothing is labelled." },
  misplaced: {
    name: "badly placed",
    colour: "#ff8a2a",
    meaning: "A detection that overlaps a label of its class, but by less than half.",
  },
  class: { name: "wrong class", colour: "#c86bff", meaning: "A detection on a label of another class." },
  duplicate: {
    name: "duplicate",
    colour: "#3d8bff",
    meaning: report.pointRadius
      ? `A further detection within ${report.pointRadius} px of a point that is already found.`
      : "A further detection of an object that is already found.",
  },
  suspect: {
    name: "likely label error",
    colour: "#00d5e6",
    meaning: "A false alarm or wrong class that scores higher than most right detections. The label may be at fault.",
  },
  ignored: { name: "ignored", colour: "#7d8496", meaning: "Nothing here is learnt or scored." },
};
const controls = byId("controls").elements;

// --- Marks ---

function verdictMark(kind, classIndex, box, score) {
  const scored = score === undefined ? "" : `, score ${score.toFixed(2)}`;
  const { name, colour } = KINDS[kind];
  return { kind, classIndex, box, colour, group: name, text: `${report.classes[classIndex]}: ${name}${scored}` };
}

function labelMark(classIndex, box) {
  const name = report.classes[classIndex];
  return { kind: "label", classIndex, box, colour: classColour(classIndex), group: name, text: name, name };
}

function allMarks(scene) {
  if (!scene.detections) return scene.labels.map(([classIndex, box]) => labelMark(classIndex, box));
  const threshold = controls.threshold ? Number(controls.threshold.value) : scene.threshold;
  const misses = scene.labels.filter(([, , foundAt]) => foundAt < threshold);
  const detections = scene.detections.filter(([, , score]) => score >= threshold);
  return [
    ...detections.map(([classIndex, box, score, kind]) => verdictMark(kind, classIndex, box, score)),
    ...misses.map(([classIndex, box]) => verdictMark("miss", classIndex, box)),
  ];
}

const isFiltered = () => Boolean(controls.kind?.value || controls.class.value);

function chosenMarks(scene) {
  const kind = controls.kind?.value;
  const kinds = kind === "false" ? FALSE_ALARMS : [kind];
  return allMarks(scene)
    .filter((mark) => !kind || kinds.includes(mark.kind))
    .filter((mark) => controls.class.value === "" || mark.classIndex === Number(controls.class.value));
}

function withIgnored(scene, marks) {
  const regions = scene.ignored.map((box) => ({ kind: "ignored", box, colour: KINDS.ignored.colour }));
  return [...regions, ...marks];
}

function countsOf(marks) {
  const counts = new Map();
  for (const { group } of marks) counts.set(group, (counts.get(group) ?? 0) + 1);
  return [...counts].map(([group, count]) => `${group}: ${count}`).join(", ");
}

// --- Cards ---

function addFiles(parent, scene) {
  for (const file of scene.files) add(parent, "code", {}, file);
}

function addCard(entry) {
  const scene = { ...report.images[entry.image], ...entry };
  const figure = add(byId("gallery"), "figure", { class: "card scene" });
  const title = [scene.id, scene.model].filter(Boolean).join(": ");
  const stage = add(figure, "div", { tabindex: 0, role: "button", "aria-label": `Zoom into ${title}` });
  const [left, top, right, bottom] = scene.extent;
  stage.style.aspectRatio = `${right - left} / ${bottom - top}`;
  const card = { scene, title, figure, stage, viewer: new Viewer(stage), marks: [] };
  const caption = add(figure, "figcaption");
  add(caption, "b", {}, title);
  card.counts = add(caption, "span");
  addFiles(add(caption, "p", { class: "files" }), scene);
  card.viewer.onPick = (mark) => openScene(card, mark);
  stage.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    openScene(card);
  });
  return card;
}

function drawLegend(shown) {
  const legend = byId("legend");
  const marks = shown.flatMap((card) => card.marks);
  const classes = new Set(marks.filter((mark) => mark.kind === "label").map((mark) => mark.classIndex));
  const kinds = new Set(marks.map((mark) => mark.kind));
  if (shown.some((card) => card.scene.ignored.length)) kinds.add("ignored");
  const entries = [
    ...[...classes].sort((a, b) => a - b).map((index) => ({ name: report.classes[index], colour: classColour(index) })),
    ...Object.keys(KINDS).filter((kind) => kinds.has(kind)).map((kind) => KINDS[kind]),
  ];
  legend.textContent = shown.length ? "" : "None of these scenes matches.";
  for (const { name, colour, meaning } of entries) {
    const entry = add(legend, "li");
    add(entry, "i", { class: "swatch" }).style.color = colour;
    add(entry, "b", {}, name);
    if (meaning) entry.append(` ${meaning}`);
  }
}

function filterCards() {
  if (controls.threshold) byId("threshold-value").textContent = Number(controls.threshold.value).toFixed(2);
  for (const card of cards) {
    card.marks = chosenMarks(card.scene);
    // A comparison keeps its empty cards, so that each model stays in its column.
    card.figure.hidden = !report.columns && isFiltered() && !card.marks.length;
    card.viewer.setMarks(withIgnored(card.scene, card.marks));
    card.counts.textContent = card.marks.length ? ` · ${countsOf(card.marks)}` : "";
  }
  drawLegend(cards.filter((card) => !card.figure.hidden));
}

function swipeTo(percent) {
  controls.swipe.value = byId("zoom-swipe").value = percent;
  document.body.style.setProperty("--swipe", `${percent}%`);
}

// --- The dialog ---

const dialog = byId("zoom");
const zoomed = new Viewer(byId("zoom-viewer"), { zoomable: true });
const opened = { card: null, mark: undefined };

function openScene(card, mark) {
  Object.assign(opened, { card, mark: undefined });
  byId("zoom-title").textContent = card.title;
  byId("zoom-files").replaceChildren();
  addFiles(byId("zoom-files"), card.scene);
  byId("zoom-copy").textContent = "Copy names";
  byId("zoom-swipe-control").hidden = card.scene.cameras.length < 2;
  if (!dialog.open) dialog.showModal();
  zoomed.show(card.scene);
  zoomed.setMarks(withIgnored(card.scene, card.marks));
  goToMark(mark);
}

function goToMark(mark) {
  opened.mark = mark;
  byId("zoom-mark").textContent = mark ? mark.text : countsOf(opened.card.marks);
  if (mark) zoomed.zoomTo(mark.box);
}

// Errors come first, as they are what the gallery is for.
function stepMark(step) {
  const { marks } = opened.card;
  const order = [...marks.filter((mark) => mark.kind !== "hit"), ...marks.filter((mark) => mark.kind === "hit")];
  const index = opened.mark ? order.indexOf(opened.mark) + step : Math.min(step, 0);
  if (order.length) goToMark(order.at(index % order.length));
}

function stepScene(step) {
  const shown = cards.filter((card) => !card.figure.hidden);
  openScene(shown.at((shown.indexOf(opened.card) + step) % shown.length));
}

function resolutionNote() {
  const { scale, tiles } = zoomed.scene;
  if (scale === 1) return "";
  const markInView = opened.mark && gapTo(zoomed.window, centreOf(opened.mark.box)) === 0;
  const [x, y] = markInView ? centreOf(opened.mark.box) : zoomed.centre;
  const sharp = tiles?.places.some(([left, top]) => x >= left && x < left + tiles.side && y >= top && y < top + tiles.side);
  return sharp ? ", real pixels here" : `, stored at ${Math.round(100 * scale)}% here`;
}

const DIALOG_KEYS = {
  n: () => stepMark(1),
  p: () => stepMark(-1),
  "]": () => stepScene(1),
  "[": () => stepScene(-1),
  v: () => swipeTo(Number(controls.swipe.value) > 0 ? 0 : 100),
  Escape: () => dialog.close(),
};

function press(key) {
  if (!Object.hasOwn(DIALOG_KEYS, key)) return zoomed.handleKey(key);
  DIALOG_KEYS[key]();
  return true;
}

zoomed.onPick = (mark) => mark && goToMark(mark);
zoomed.onView = () => {
  byId("zoom-level").textContent = `${Math.round(100 * zoomed.zoom)}%${resolutionNote()}`;
  byId("zoom-marks").setAttribute("aria-pressed", zoomed.marksShown);
};
dialog.addEventListener("keydown", (event) => {
  const movesSlider = event.target.type === "range" && event.key in ARROWS;
  if (!movesSlider && !event.ctrlKey && !event.metaKey && press(event.key)) event.preventDefault();
});
dialog.addEventListener("close", () => opened.card.stage.focus());
for (const button of dialog.querySelectorAll("[data-key]")) button.addEventListener("click", () => press(button.dataset.key));
byId("zoom-swipe").addEventListener("input", (event) => swipeTo(event.target.value));
byId("zoom-copy").addEventListener("click", async (event) => {
  getSelection().selectAllChildren(byId("zoom-files"));
  await navigator.clipboard?.writeText(opened.card.scene.files.join("\n"));
  event.target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// --- Start ---

const cards = report.scenes.map(addCard);
if (report.columns) byId("gallery").style.setProperty("--columns", report.columns);
for (const card of cards) card.viewer.show(card.scene);
byId("swipe-control").hidden = report.images.every((image) => image.cameras.length < 2);

// Browsers restore a form at a moment of their own and without an event. So that is switched off in the page, and
// the controls are kept in the history entry.
for (const [name, value] of Object.entries(history.state ?? {})) if (controls[name]) controls[name].value = value;
byId("controls").addEventListener("change", () => history.replaceState(Object.fromEntries(new FormData(byId("controls"))), ""));
byId("controls").addEventListener("input", (event) => (event.target.name === "swipe" ? swipeTo(event.target.value) : filterCards()));
swipeTo(controls.swipe.value);
filterCards();
