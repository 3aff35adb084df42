// The viewer of the report's gallery and of the review page: both cameras' pictures under marks, with zoom and pan.
//
// A scene is { extent: [left, top, right, bottom], cameras, pictures, tiles? }. Each picture covers the extent.
// A mark is { box, colour, kind, text, name? }. Its box is a point (2 numbers), an upright box (4) or four corners (8).
// All coordinates are the image's own pixels. Text goes in through textContent only, so it stays text.
"use strict";

const MAX_ZOOM = 48; // Screen pixels per image pixel.
const POINT_RADIUS = 4; // Screen pixels, like the next three.
const EDGE_ROOM = 24;
const DRAG_FROM = 4;
const REACH = { mouse: 5, touch: 18 };
const MAX_NAMES = 40; // More would hide the picture.
const CLASS_COLOURS = ["#ffbe00", "#00c8ff", "#ff5aa0", "#6ee65a", "#be8cff", "#ff783c", "#3cf0c8", "#f0f0f0"];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function classColour(index) {
  // Steps of the golden angle keep any number of further hues apart.
  return CLASS_COLOURS[index] ?? `hsl(${Math.round(index * 137.5) % 360} 90% ${index % 2 ? 55 : 72}%)`;
}

function cornersOf(box) {
  if (box.length === 2) return [box];
  if (box.length === 4) return [[box[0], box[1]], [box[2], box[1]], [box[2], box[3]], [box[0], box[3]]];
  return [0, 2, 4, 6].map((start) => box.slice(start, start + 2));
}

function boundsOf(box) {
  const xs = box.filter((_, index) => index % 2 === 0);
  const ys = box.filter((_, index) => index % 2 === 1);
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

function centreOf(box) {
  const [left, top, right, bottom] = boundsOf(box);
  return [(left + right) / 2, (top + bottom) / 2];
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

// A box as its centre, its sides, and the angle of its width.
function frameOf(box) {
  if (box.length === 2) return { centre: box, width: 0, height: 0, angle: 0 };
  const [first, second, third] = cornersOf(box);
  const angle = Math.atan2(second[1] - first[1], second[0] - first[0]);
  return { centre: centreOf(box), width: distance(first, second), height: distance(second, third), angle };
}

function turned([x, y], angle) {
  return [x * Math.cos(angle) - y * Math.sin(angle), x * Math.sin(angle) + y * Math.cos(angle)];
}

// How far a point lies outside a box; 0 inside.
function gapTo(box, point) {
  const { centre, width, height, angle } = frameOf(box);
  const [x, y] = turned([point[0] - centre[0], point[1] - centre[1]], -angle);
  return Math.hypot(Math.max(Math.abs(x) - width / 2, 0), Math.max(Math.abs(y) - height / 2, 0));
}

function addPicture(parent, source, [left, top, right, bottom]) {
  const place = { x: left, y: top, width: right - left, height: bottom - top };
  return add(parent, "image", { href: source, ...place, preserveAspectRatio: "none" });
}

// A group whose content is measured in screen pixels from a place in the image, whatever the zoom.
function addPin(parent, [x, y]) {
  const pin = add(parent, "g");
  pin.style.transform = `translate(${x}px, ${y}px) scale(var(--pixel))`;
  return pin;
}

class Viewer {
  // `zoomable` viewers take over the wheel and touches. `sideBySide` gives each camera a pane; otherwise they share
  // one, parted at the CSS variable --swipe. `detail(camera, window, scale)` is the address of a sharper picture.
  constructor(element, { zoomable = false, sideBySide = false, detail = null } = {}) {
    Object.assign(this, { element, zoomable, sideBySide, detail });
    Object.assign(this, { scene: null, marks: [], panes: [], layers: [], centre: [0, 0], zoom: 1, fitted: true });
    this.onPick = () => {}; // Gets the mark that was clicked, or undefined.
    this.onDrag = () => null; // May return { move, end, cancel } to take a drag that would otherwise pan.
    this.onView = () => {};
    this.pointers = new Map();
    element.classList.add("viewer");
    element.classList.toggle("zoomable", zoomable);
    new ResizeObserver(() => this.scene && this.refresh()).observe(element);
    element.addEventListener("pointermove", (event) => this.pointerMoved(event));
    element.addEventListener("pointerleave", () => this.tip && (this.tip.hidden = true));
    if (!zoomable) {
      element.addEventListener("click", (event) => this.onPick(this.markAt(event)));
      return;
    }
    element.addEventListener("pointerdown", (event) => this.pointerPressed(event));
    element.addEventListener("pointerup", (event) => this.pointerReleased(event));
    element.addEventListener("pointercancel", (event) => this.pointerReleased(event));
    element.addEventListener("wheel", (event) => this.wheelTurned(event), { passive: false });
  }

  show(scene) {
    this.scene = scene;
    this.element.replaceChildren();
    this.panes = [];
    this.layers = [];
    scene.cameras.forEach((camera, index) => {
      const ownPane = this.sideBySide || index === 0;
      if (ownPane) this.panes.push(add(this.element, "div", { class: "pane" }));
      const pane = this.panes.at(-1);
      const layer = add(pane, "svg", { class: ownPane ? "first" : "second", role: "img", "aria-label": `${camera} image` });
      addPicture(layer, scene.pictures[index], scene.extent);
      if (scene.tiles && this.zoomable) this.addTiles(layer, index);
      if (this.sideBySide) add(pane, "span", { class: "camera" }, camera);
      this.layers.push(layer);
    });
    if (!this.panes.length) this.panes.push(add(this.element, "div", { class: "pane" }));
    for (const pane of this.panes) add(pane, "svg", { class: "marks", "aria-hidden": "true" });
    this.tip = add(this.element, "span", { class: "tip", hidden: "" });
    this.hidePanes();
    this.fit();
  }

  // Squares of the image at its full resolution, which come packed row by row in one picture for each camera.
  // Each is cut out, as a clipped view of the whole sheet would show its neighbours along the edges.
  addTiles(layer, camera) {
    const { side, columns, places, pictures } = this.scene.tiles;
    const canvas = Object.assign(document.createElement("canvas"), { width: side, height: side });
    const context = canvas.getContext("2d", { willReadFrequently: true });
    const sheet = Object.assign(new Image(), { src: pictures[camera] });
    sheet.addEventListener("load", () => {
      places.forEach(([x, y], index) => {
        context.drawImage(sheet, -(index % columns) * side, -Math.floor(index / columns) * side);
        addPicture(layer, canvas.toDataURL(), [x, y, x + side, y + side]).classList.add("tile");
      });
    });
  }

  setMarks(marks) {
    this.marks = marks;
    const named = marks.filter((mark) => mark.name).length <= MAX_NAMES;
    for (const layer of this.element.querySelectorAll(".marks")) {
      layer.replaceChildren();
      for (const mark of marks) this.addMark(layer, mark, named);
    }
  }

  addMark(layer, mark, named) {
    const style = { class: `mark ${mark.kind}`, stroke: mark.colour };
    if (mark.box.length === 2) add(addPin(layer, mark.box), "circle", { ...style, r: POINT_RADIUS });
    else add(layer, "polygon", { ...style, points: cornersOf(mark.box).join(" ") });
    if (mark.name && named) {
      const lift = mark.box.length === 2 ? -5 - POINT_RADIUS : -6;
      add(addPin(layer, boundsOf(mark.box)), "text", { y: lift, fill: mark.colour }, mark.name);
    }
    for (const place of mark.handles ?? []) {
      add(addPin(layer, place), "rect", { class: "handle", x: -3, y: -3, width: 6, height: 6 });
    }
  }

  // Side by side: each camera alone in turn, then both again.
  nextCameras() {
    const shown = this.panes.filter((pane) => !pane.hidden);
    const alone = shown.length > 1 ? this.panes[0] : this.panes[this.panes.indexOf(shown[0]) + 1];
    this.onlyCamera = this.scene.cameras[this.panes.indexOf(alone)];
    this.hidePanes();
    this.refresh();
  }

  hidePanes() {
    const { cameras } = this.scene;
    const limited = cameras.includes(this.onlyCamera);
    this.panes.forEach((pane, index) => (pane.hidden = limited && cameras[index] !== this.onlyCamera));
  }

  get marksShown() {
    return !this.element.classList.contains("bare");
  }

  set marksShown(shown) {
    this.element.classList.toggle("bare", !shown);
  }

  // --- The view ---

  get firstPane() {
    return this.panes.find((pane) => !pane.hidden);
  }

  get paneSize() {
    const { width, height } = this.firstPane.getBoundingClientRect();
    return [Math.max(width, 1), Math.max(height, 1)];
  }

  zoomFor([left, top, right, bottom]) {
    const [width, height] = this.paneSize;
    return Math.min(width / (right - left), height / (bottom - top));
  }

  // After the panes have changed their size.
  refresh() {
    this.lookAt(this.centre, this.fitted ? 0 : this.zoom);
  }

  fit() {
    this.lookAt(centreOf(this.scene.extent), 0);
  }

  // A box with enough of its surroundings to judge it.
  zoomTo(box, minSide = 64) {
    const [left, top, right, bottom] = boundsOf(box);
    const side = Math.max(3 * (right - left), 3 * (bottom - top), minSide);
    this.lookAt(centreOf(box), this.zoomFor([0, 0, side, side]));
  }

  // The place `fixed` stays where it is on the screen.
  zoomBy(factor, fixed = this.centre) {
    const zoom = Math.min(this.zoom * factor, MAX_ZOOM);
    this.lookAt(fixed.map((value, axis) => value + ((this.centre[axis] - value) * this.zoom) / zoom), zoom);
  }

  panBy(screenX, screenY) {
    this.lookAt([this.centre[0] + screenX / this.zoom, this.centre[1] + screenY / this.zoom], this.zoom);
  }

  lookAt(centre, zoom) {
    const { extent } = this.scene;
    const whole = this.zoomFor(extent);
    this.fitted = zoom <= whole;
    this.zoom = Math.max(Math.min(zoom, MAX_ZOOM), whole);
    // The view stays on the image, but for a strip that leaves room for a name or a handle at its edge.
    const inset = this.paneSize.map((side) => (side / 2 - EDGE_ROOM) / this.zoom);
    this.centre = centreOf(extent).map((middle, axis) => {
      const play = this.fitted ? 0 : Math.max(middle - extent[axis] - inset[axis], 0);
      return clamp(centre[axis], middle - play, middle + play);
    });
    this.draw();
  }

  // The part of the image that the panes show.
  get window() {
    const [halfWidth, halfHeight] = this.paneSize.map((side) => side / this.zoom / 2);
    const [x, y] = this.centre;
    return [x - halfWidth, y - halfHeight, x + halfWidth, y + halfHeight];
  }

  draw() {
    const [left, top, right, bottom] = this.window;
    for (const layer of this.element.querySelectorAll(".pane > svg")) {
      layer.setAttribute("viewBox", [left, top, right - left, bottom - top].join(" "));
    }
    this.element.style.setProperty("--pixel", 1 / this.zoom);
    this.element.classList.toggle("enlarged", this.zoom >= 3);
    this.tip.hidden = true;
    if (this.detail) {
      // While the user pans and zooms, only the view at which they stop is fetched.
      clearTimeout(this.detailTimer);
      this.detailTimer = setTimeout(() => this.fetchDetail(), this.pointers.size ? 120 : 20);
    }
    this.onView();
  }

  fetchDetail() {
    const { extent, cameras, scale, densities } = this.scene;
    const [left, top, right, bottom] = this.window;
    const part = [
      Math.max(Math.floor(left), extent[0]),
      Math.max(Math.floor(top), extent[1]),
      Math.min(Math.ceil(right), extent[2]),
      Math.min(Math.ceil(bottom), extent[3]),
    ];
    this.layers.forEach((layer, index) => {
      // A camera may have more pixels than the one in whose pixels the boxes are.
      const wanted = Math.min(this.zoom * devicePixelRatio, densities[index]);
      if (wanted <= 1.05 * scale || layer.parentNode.hidden) return;
      const older = [...layer.querySelectorAll(".detail")];
      const picture = addPicture(layer, this.detail(cameras[index], part, wanted), part);
      picture.classList.add("detail");
      picture.addEventListener("load", () => older.forEach((node) => node.remove()));
    });
  }

  // --- Keys, mouse and fingers ---

  // Whether the key was one of the viewer's.
  handleKey(key) {
    if (key in ARROWS) this.panBy(...ARROWS[key].map((step) => 80 * step));
    else if (key === "+" || key === "=") this.zoomBy(1.5);
    else if (key === "-") this.zoomBy(1 / 1.5);
    else if (key === "0") this.fit();
    else if (key === "m") this.marksShown = !this.marksShown;
    else return false;
    this.onView();
    return true;
  }

  paneAt({ clientX, clientY }) {
    const under = (pane) => {
      const { left, top, right, bottom } = pane.getBoundingClientRect();
      return clientX >= left && clientX <= right && clientY >= top && clientY <= bottom;
    };
    return this.panes.find(under) ?? this.firstPane;
  }

  placeOf(pointer, pane = this.paneAt(pointer)) {
    const { left, top } = pane.getBoundingClientRect();
    const [windowLeft, windowTop] = this.window;
    return [windowLeft + (pointer.clientX - left) / this.zoom, windowTop + (pointer.clientY - top) / this.zoom];
  }

  // How near a pointer must come to something, in image pixels.
  reachOf(event) {
    return (event.pointerType === "touch" ? REACH.touch : REACH.mouse) / this.zoom;
  }

  // The smallest mark under the pointer or, failing that, the nearest one within reach.
  markAt(event) {
    if (!this.marksShown) return undefined;
    const place = this.placeOf(event);
    const near = [];
    for (const mark of this.marks) {
      const gap = gapTo(mark.box, place);
      const { width, height } = frameOf(mark.box);
      const reach = this.reachOf(event) + (mark.box.length === 2 ? POINT_RADIUS / this.zoom : 0);
      if (gap <= reach && mark.text) near.push({ mark, gap, area: width * height });
    }
    return near.sort((a, b) => a.gap - b.gap || a.area - b.area)[0]?.mark;
  }

  showTip(event) {
    const mark = this.markAt(event);
    this.tip.hidden = !mark;
    if (!mark) return;
    this.tip.textContent = mark.text;
    const { left, top, width, height } = this.element.getBoundingClientRect();
    this.tip.style.left = `${clamp(event.clientX - left + 12, 0, width - this.tip.offsetWidth)}px`;
    this.tip.style.top = `${clamp(event.clientY - top + 16, 0, height - this.tip.offsetHeight)}px`;
  }

  wheelTurned(event) {
    event.preventDefault();
    const pixels = event.deltaMode ? 30 * event.deltaY : event.deltaY;
    // A pinch on a touchpad comes as small turns of the wheel with Ctrl.
    if (this.scene) this.zoomBy(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), this.placeOf(event));
  }

  pointerPressed(event) {
    if (event.button !== 0 || !this.scene) return;
    this.element.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    if (this.pointers.size === 1) {
      const pane = this.paneAt(event);
      this.drag = { start: event, pane, moved: false, taken: this.onDrag(this.placeOf(event, pane), event) };
    } else {
      this.drag.taken?.cancel();
      Object.assign(this.drag, { moved: true, taken: null });
    }
  }

  pointerMoved(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) {
      if (this.scene && event.pointerType !== "touch") this.showTip(event);
      return;
    }
    const onScreen = (pointer) => [pointer.clientX, pointer.clientY];
    this.drag.moved ||= distance(onScreen(event), onScreen(this.drag.start)) >= DRAG_FROM;
    if (!this.drag.moved) return;
    this.pointers.set(event.pointerId, event);
    if (this.drag.taken) {
      this.drag.taken.move(this.placeOf(event, this.drag.pane));
      return;
    }
    const otherFinger = [...this.pointers.values()].find((pointer) => pointer !== event);
    if (otherFinger) {
      const spread = (pointer) => Math.max(distance(onScreen(pointer), onScreen(otherFinger)), 1);
      this.zoomBy(spread(event) / spread(before), this.placeOf(otherFinger, this.drag.pane));
    } else {
      this.panBy(before.clientX - event.clientX, before.clientY - event.clientY);
    }
  }

  pointerReleased(event) {
    if (!this.pointers.delete(event.pointerId) || this.pointers.size) return;
    const { moved, taken } = this.drag;
    if (event.type === "pointercancel") taken?.cancel();
    else if (moved) taken?.end();
    else this.onPick(this.markAt(event), this.placeOf(event));
  }
}
