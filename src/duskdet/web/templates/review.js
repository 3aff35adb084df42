// The review page. The server holds the state: the page shows a decision only when the server has saved it.
"use strict";

const BOX_LENGTH = { points: 2, boxes: 4, oriented: 8 }[document.body.dataset.boxType];
const ORIGINS = { label: "label", find: "find", drawn: "drawn by you" };
const REJECTED_COLOUR = "#ff3b30";
const MIN_SURROUNDINGS = 128; // Image pixels around a chosen box.
const STOPPED = "duskdet review has stopped. All earlier decisions are safe: start it again, and open the address that it prints.";

const pictureAddress = (photo, camera, part = {}) => `picture?${new URLSearchParams({ photo, camera, ...part })}`;
const viewer = new Viewer(byId("viewer"), {
  zoomable: true,
  sideBySide: true,
  detail: (camera, [left, top, right, bottom], scale) => pictureAddress(view.photo, camera, { left, top, right, bottom, scale }),
});

let view = null; // The server's last answer.
let draft = null; // A box that is being drawn or adjusted: { box, item }, where item is null for a new one.
let drawnClass = null; // The class of the next box that is drawn.
let lastInQueue = null; // Where the queue goes on after a detour to another box or photo.

const chosenItem = () => view.items.find((item) => item.id === view.item);

// --- Talking to the server ---

// Keys may come faster than answers. Each waits its turn, and those behind a failure are dropped, as they were
// meant for boxes that never came up.
let turns = Promise.resolve();
let [waiting, failures] = [0, 0];

function inTurn(work) {
  const failuresBefore = failures;
  document.body.setAttribute("aria-busy", ++waiting > 0);
  turns = turns
    .then(() => failures === failuresBefore && work())
    .catch((error) => {
      failures += 1;
      showProblem(error.message);
    })
    .finally(() => document.body.setAttribute("aria-busy", --waiting > 0));
}

async function ask(address, body, failure = "") {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, post).catch(() => null);
  if (response?.ok) return response.json();
  // A server that was started again has another secret.
  throw new Error(failure + (response && response.status !== 403 ? await response.text() : STOPPED));
}

function query(fields) {
  const all = { photo: view?.photo, order: byId("order").value, only_class: byId("only-class").value || null, ...fields };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== null && value !== undefined));
}

async function goTo(fields, { keepView = false } = {}) {
  const answer = await ask(`view?${new URLSearchParams(query(fields))}`);
  if (fields.go) lastInQueue = answer.item;
  show(answer, keepView);
}

// Deciding on the queue's box moves on. After a detour, the page stays, as there may be more to do in that photo.
async function decide(fields, saved, { stay = false } = {}) {
  const movesOn = !stay && view.item !== null && view.item === lastInQueue;
  const answer = await ask("decide", query({ item: view.item, go: movesOn ? "next" : "here", ...fields }), "Not saved. ");
  if (movesOn || fields.action === "undo") lastInQueue = answer.item ?? lastInQueue;
  byId("saved").textContent = saved;
  show(answer, !movesOn && fields.action !== "undo");
}

// --- Showing ---

function showProblem(message) {
  byId("problem").textContent = message ?? "";
  byId("problem").hidden = !message;
}

function show(answer, keepView) {
  const samePhoto = view?.photo === answer.photo && !view.scene.problem;
  [view, draft] = [answer, null];
  showProblem(view.problem);
  if (!samePhoto) viewer.show({ ...view.scene, pictures: view.scene.cameras.map((camera) => pictureAddress(view.photo, camera)) });
  const item = chosenItem();
  if (item && !(keepView && samePhoto)) viewer.zoomTo(item.box, MIN_SURROUNDINGS);
  else if (!keepView) viewer.fit();
  if (item) drawnClass = item.className;
  history.replaceState(null, "", `#${new URLSearchParams(query({ item: view.item }))}`);
  drawMarks();
  drawPanel();
}

// A find of hot-spots has none of the classes, and takes the next colour.
const classNumber = (name) => (view.classes.includes(name) ? view.classes.indexOf(name) : view.classes.length);

function markOf(item) {
  const chosen = item.id === view.item;
  const colour = item.status === "rejected" ? REJECTED_COLOUR : classColour(classNumber(item.className));
  const state = item.status === "open" && item.origin === "label" ? "label" : item.status;
  const text = `${item.className}: ${state === "open" ? "undecided" : state}`;
  const handles = chosen ? handlesOf(item.box).map(({ place }) => place) : [];
  return { item, box: item.box, colour, kind: chosen ? `${state} chosen` : state, text, name: chosen && item.className, handles };
}

function drawMarks() {
  const marks = [
    ...(view.complete ? [] : view.scene.shaded).map((box) => ({ box, kind: "ignored", colour: "none" })),
    ...view.items.filter((item) => item.id !== draft?.item).map(markOf),
  ];
  if (draft) {
    const handles = handlesOf(draft.box).map(({ place }) => place);
    marks.push({ box: draft.box, kind: "chosen draft", colour: "#fff", name: drawnClass, handles });
  }
  viewer.setMarks(marks);
  viewer.element.classList.toggle("drawing", draft?.item === null);
}

function subjectOf(item) {
  if (draft?.item === null) {
    const how = BOX_LENGTH === 2 ? "Click on the object" : "Drag over the object";
    return [`New ${drawnClass ?? "object"}`, `${how}, or use the arrow keys, Shift and Enter.`];
  }
  if (draft) return [`Adjust ${drawnClass}`, "Drag the box or its corners. Arrow keys move it, and with Shift they resize it."];
  if (item) {
    const score = item.score === null ? "" : ` ${item.score.toFixed(2)}`;
    return [`${item.className}${score} · ${item.status === "open" ? ORIGINS[item.origin] : item.status}`, item.reason];
  }
  if (view.queueIsEmpty) return ["Nothing is left in the queue", "Look through the photos for missed objects, or press Finish."];
  return ["No box is chosen", "Click a box, draw one, or skip to the next in the queue."];
}

function drawPanel() {
  const item = chosenItem();
  const { accepted, rejected, open } = view.counts;
  byId("counts").textContent = `${accepted} accepted · ${rejected} rejected · ${open} undecided`;
  [byId("title").textContent, byId("reason").textContent] = subjectOf(item);
  byId("deciding").hidden = Boolean(draft);
  byId("editing").hidden = !draft;
  for (const id of ["accept", "reject", "adjust"]) byId(id).disabled = !item;
  byId("undo").disabled = !view.canUndo;
  byId("draw").setAttribute("aria-pressed", draft?.item === null);
  byId("sighting").hidden = !item || item.photos.length < 2;
  if (item) byId("sighting").firstChild.textContent = `Sighting ${item.photos.indexOf(view.photo) + 1} of ${item.photos.length}`;
  byId("cameras").hidden = view.scene.cameras.length < 2;
  byId("complete").hidden = view.labelled;
  byId("complete").setAttribute("aria-pressed", view.complete);
  byId("photo-title").textContent = `Photo ${view.photo + 1} of ${view.photos}: ${view.id}`;
  byId("files").replaceChildren();
  for (const file of view.files) add(byId("files"), "code", {}, file);
  drawClasses(item);
}

let listedClasses = null;

function drawClasses(item) {
  byId("classes-title").textContent = item && !draft ? "Accept as" : "Class of the box";
  if (listedClasses !== JSON.stringify(view.classes)) listClasses();
  listedClasses = JSON.stringify(view.classes);
  [...byId("classes").children].forEach((button, index) => button.setAttribute("aria-pressed", view.classes[index] === drawnClass));
}

function listClasses() {
  const only = byId("only-class").value;
  for (const id of ["classes", "class-names", "only-class"]) byId(id).replaceChildren();
  add(byId("only-class"), "option", { value: "" }, "all classes");
  view.classes.forEach((name, index) => {
    add(byId("class-names"), "option", { value: name });
    add(byId("only-class"), "option", { value: name }, name).selected = name === only;
    if (index >= 9) return;
    const button = add(byId("classes"), "button", { "data-key": index + 1 });
    add(button, "i", { class: "swatch" }).style.color = classColour(index);
    button.append(`${name} `);
    add(button, "kbd", {}, index + 1);
  });
}

// --- Drawing and adjusting ---

function setDraft(changed) {
  const panelChanges = Boolean(changed) !== Boolean(draft) || changed?.item !== draft?.item;
  draft = changed;
  viewer.marksShown = true;
  drawMarks();
  if (panelChanges) drawPanel();
}

function startDrawing() {
  drawnClass ??= view.classes[0] ?? null;
  const side = Math.max(Math.round(48 / viewer.zoom), 4);
  const centre = viewer.centre.map(Math.round);
  setDraft({ item: null, box: boxFrom({ centre, width: side, height: side, angle: 0 }, BOX_LENGTH) });
}

async function saveDraft() {
  if (!draft) return;
  if (drawnClass === null) {
    byId("saved").textContent = "Type the name of its class.";
    byId("class-name").focus();
    return;
  }
  const saved = `Saved: ${draft.item === null ? "drew" : "adjusted"} ${drawnClass}.`;
  await decide({ action: "accept", item: draft.item, box: draft.box, class_name: drawnClass }, saved, { stay: true });
}

function editWithKey(key, shift) {
  // A step of about three screen pixels, but never less than one of the image's.
  const stride = Math.max(Math.round(3 / viewer.zoom), 1);
  const step = ARROWS[key]?.map((direction) => direction * stride);
  let box;
  if (step) box = shift ? resizedBox(draft.box, step) : movedBox(draft.box, step);
  else box = turnedBox(draft.box, ((key === "," ? -3 : 3) * Math.PI) / 180);
  setDraft({ ...draft, box });
  if (gapTo(viewer.window, centreOf(box)) > 0) viewer.lookAt(centreOf(box), viewer.zoom);
}

viewer.onDrag = (start, event) => {
  if (!view || waiting) return null;
  const [before, item] = [draft, chosenItem()];
  // A finger adjusts a box only after Adjust, as it is more often meant to pan.
  const direct = item && viewer.marksShown && event.pointerType !== "touch" ? { box: item.box, item: item.id } : null;
  const target = draft ?? direct;
  if (!target) return null;
  const drawNew = (place) => spannedBox(start, place, 0, BOX_LENGTH);
  const boxAt = target.item === null ? drawNew : dragOf(target.box, start, 1.5 * viewer.reachOf(event));
  if (!boxAt) return null;
  return {
    move: (place) => setDraft({ item: target.item, box: boxAt(place) }),
    end: () => inTurn(saveDraft),
    cancel: () => setDraft(before),
  };
};

viewer.onPick = (mark, place) => {
  if (draft?.item === null && BOX_LENGTH === 2) {
    setDraft({ item: null, box: place });
    inTurn(saveDraft);
  } else if (!draft && mark?.item) {
    inTurn(() => goTo({ item: mark.item.id }, { keepView: true }));
  }
};

viewer.onView = () => byId("marks").setAttribute("aria-pressed", viewer.marksShown);

// --- Keys and buttons ---

async function chooseClass(name) {
  if (name === undefined) return;
  if (chosenItem() && !draft) {
    await decide({ action: "accept", class_name: name }, `Saved: accepted as ${name}.`);
    return;
  }
  drawnClass = name;
  drawMarks();
  drawPanel();
}

function judge(action) {
  const item = chosenItem();
  if (item && !draft) return decide({ action }, `Saved: ${action}ed ${item.className}.`);
}

function nextSighting() {
  const photos = chosenItem()?.photos;
  if (photos) return goTo({ item: view.item, photo: photos[(photos.indexOf(view.photo) + 1) % photos.length] });
}

function nextInPhoto() {
  const next = view.items[(view.items.indexOf(chosenItem()) + 1) % view.items.length];
  if (next) return goTo({ item: next.id });
}

// The first press shows the whole photo, since nobody can vouch for what they have not seen.
function markComplete() {
  if (view.labelled || view.complete || view.scene.problem || draft) return;
  if (viewer.fitted) return decide({ action: "complete", item: null }, "Saved: nothing else in this photo.", { stay: true });
  viewer.fit();
  byId("saved").textContent = "Nothing else in it? Then press again.";
}

const stepPhoto = (step) => goTo({ photo: (view.photo + step + view.photos) % view.photos });

const KEYS = {
  a: () => judge("accept"),
  r: () => judge("reject"),
  u: () => (draft ? setDraft(null) : view.canUndo && decide({ action: "undo", item: null }, "Undone.", { stay: true })),
  n: () => goTo({ item: lastInQueue, go: "next" }),
  p: () => goTo({ item: lastInQueue, go: "previous" }),
  b: nextInPhoto,
  s: nextSighting,
  d: () => (draft?.item === null ? setDraft(null) : startDrawing()),
  e: () => chosenItem() && setDraft({ item: view.item, box: chosenItem().box }),
  f: markComplete,
  v: () => viewer.nextCameras(),
  "[": () => stepPhoto(-1),
  "]": () => stepPhoto(1),
  Enter: saveDraft,
  Escape: () => setDraft(null),
};
const VIEWER_KEYS = [...Object.keys(ARROWS), "+", "=", "-", "0", "m", ",", "."];
const MAY_REPEAT = [...VIEWER_KEYS, "n", "p", "b", "[", "]"];

function act(key, shift) {
  if (!view) return;
  if (Object.hasOwn(KEYS, key)) return KEYS[key]();
  if (/^[1-9]$/.test(key)) return chooseClass(view.classes[key - 1]);
  if (draft && (key in ARROWS || key === "," || key === ".")) return editWithKey(key, shift);
  viewer.handleKey(key);
}

// Whether the key means anything here.
function press(key, shift = false) {
  if (key === "?") byId("help").showModal();
  else if (key === "c") byId("class-name").focus();
  else if (Object.hasOwn(KEYS, key) || /^[1-9]$/.test(key) || VIEWER_KEYS.includes(key)) inTurn(() => act(key, shift));
  else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  if (byId("help").open || !byId("finished").hidden) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "Enter" && event.target.matches("button") && !draft) return;
  let key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  // AltGr, which some keyboards need for brackets, comes as Ctrl with Alt.
  const shortcut = (event.ctrlKey && !event.altKey) || event.metaKey;
  if (shortcut && key === "z" && !event.shiftKey) key = "u";
  else if (shortcut || (event.altKey && key !== "[" && key !== "]")) return;
  // A key that is held down must not decide on boxes that nobody saw.
  if (event.repeat && (waiting || !MAY_REPEAT.includes(key))) return;
  if (press(key, event.shiftKey)) event.preventDefault();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-key]");
  if (button) press(button.dataset.key);
});

byId("other-class").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = byId("class-name").value.trim();
  byId("class-name").value = "";
  byId("class-name").blur();
  if (name) inTurn(() => chooseClass(name).then(() => draft && saveDraft()));
});

byId("queue").addEventListener("change", (event) => {
  // After a choice by mouse the keys decide again. Arrow keys go on choosing, until Escape or Tab.
  if (event.target.dataset.byPointer === "true") event.target.blur();
  inTurn(() => goTo({ go: "next" }));
});
byId("queue").addEventListener("pointerdown", (event) => (event.target.dataset.byPointer = true));
byId("queue").addEventListener("keydown", (event) => (event.target.dataset.byPointer = false));

byId("finish").addEventListener("click", () =>
  inTurn(async () => {
    await ask("finish", {});
    for (const part of document.querySelectorAll("header, main, #problem")) part.hidden = true;
    byId("finished").hidden = false;
  }),
);

// A reload comes back to the same place, if that is still there.
inTurn(async () => {
  const { item, photo, order } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (order) byId("order").value = order;
  if (photo) await goTo({ item, photo }).catch(() => null);
  if (view) lastInQueue = view.item;
  else await goTo({ go: "next" });
});
