// Changing boxes. Each function takes a box of 2, 4 or 8 numbers and returns one of the same kind.
"use strict";

const MIN_SIDE = 1;
const CORNER_SIGNS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];

function boxFrom({ centre, width, height, angle }, length) {
  if (length === 2) return centre;
  const corners = CORNER_SIGNS.flatMap(([alongWidth, alongHeight]) => {
    const [x, y] = turned([(alongWidth * Math.max(width, MIN_SIDE)) / 2, (alongHeight * Math.max(height, MIN_SIDE)) / 2], angle);
    return [centre[0] + x, centre[1] + y];
  });
  return length === 4 ? boundsOf(corners) : corners;
}

const movedBox = (box, step) => box.map((value, index) => value + step[index % 2]);

// An upright box keeps its top-left corner. Of an oriented one, the side that lies nearest the direction changes.
function resizedBox(box, [stepX, stepY]) {
  if (box.length === 4) return [box[0], box[1], Math.max(box[2] + stepX, box[0] + MIN_SIDE), Math.max(box[3] + stepY, box[1] + MIN_SIDE)];
  const frame = frameOf(box);
  const widthLies = Math.abs(Math.cos(frame.angle)) >= Math.SQRT1_2;
  const [moreWidth, moreHeight] = widthLies ? [stepX, stepY] : [stepY, stepX];
  return boxFrom({ ...frame, width: frame.width + moreWidth, height: frame.height + moreHeight }, box.length);
}

function turnedBox(box, angle) {
  const frame = frameOf(box);
  return box.length === 8 ? boxFrom({ ...frame, angle: frame.angle + angle }, 8) : box;
}

// The box that has these two opposite corners.
function spannedBox(first, second, angle, length) {
  if (length === 2) return second;
  const [width, height] = turned([second[0] - first[0], second[1] - first[1]], -angle).map(Math.abs);
  return boxFrom({ centre: centreOf([...first, ...second]), width, height, angle }, length);
}

// Where a box can be taken hold of: each handle's place, and the box that results from dragging it elsewhere.
function handlesOf(box) {
  if (box.length === 2) return [];
  const frame = frameOf(box);
  const corners = cornersOf(box);
  const handles = corners.map((place, index) => ({
    place,
    draggedTo: (target) => spannedBox(corners[(index + 2) % 4], target, frame.angle, box.length),
  }));
  if (box.length === 8) {
    const [x, y] = turned([0.8 * frame.width, 0], frame.angle);
    const angleTo = (target) => Math.atan2(target[1] - frame.centre[1], target[0] - frame.centre[0]);
    handles.push({
      place: [frame.centre[0] + x, frame.centre[1] + y],
      draggedTo: (target) => boxFrom({ ...frame, angle: angleTo(target) }, 8),
    });
  }
  return handles;
}

// What dragging from `start` does to a box: a function of the pointer's place, or null if `start` misses the box.
function dragOf(box, start, reach) {
  const [nearest] = handlesOf(box).sort((a, b) => distance(a.place, start) - distance(b.place, start));
  const toHandle = nearest ? distance(nearest.place, start) : Infinity;
  if (toHandle <= reach && toHandle < distance(centreOf(box), start)) return nearest.draggedTo;
  if (gapTo(box, start) <= reach) return (target) => movedBox(box, [target[0] - start[0], target[1] - start[1]]);
  return null;
}
