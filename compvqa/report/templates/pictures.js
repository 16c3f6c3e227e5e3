// Photos with boxes on them.
// A photo is [width, height, JPEG in base64 or null]. A mark is [label, left, top, right, bottom, weight], with its
// edges as shares of the photo. A box is [x, y, width, height], in the photo's pixels.

const WEAK_WEIGHT = 0.5;
const LONGEST_LABEL = 80;
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "600 100px sans-serif";

const hasPixels = ([, , jpeg]) => Boolean(jpeg);
const weightOf = ([, , , , , weight]) => weight;
const clamp = (value, most) => Math.max(Math.min(value, most), 0);

function boxOf([, left, top, right, bottom], [width, height]) {
  return [left * width, top * height, Math.max(right - left, 0) * width, Math.max(bottom - top, 0) * height];
}

// Returns a mark's label, with its weight unless that is 1.
function captionOf(mark) {
  const [label] = mark;
  return weightOf(mark) < 1 ? `${label} ${weightOf(mark).toFixed(2)}` : label;
}

function labelWidth(text, fontSize) {
  return (ruler.measureText(text).width / 100 + 0.4) * fontSize;
}

// Cuts a text short until its label is no wider than `room`.
function shortened(text, fontSize, room) {
  while (text.length > 2 && labelWidth(text, fontSize) > room) {
    text = `${text.slice(0, Math.min(text.length - 2, LONGEST_LABEL))}…`;
  }
  return text;
}

function overlap([x, y, width, height], [otherX, otherY, otherWidth, otherHeight]) {
  return x < otherX + otherWidth && otherX < x + width && y < otherY + otherHeight && otherY < y + height;
}

// Returns a label in the first free place at its box and inside the photo, or null if there is none.
// `taken` has the boxes of the labels so far, and gets this one's.
function placeLabel(caption, [x, y, width, height], fontSize, [photoWidth, photoHeight], taken) {
  const text = shortened(caption, fontSize, photoWidth);
  const wide = labelWidth(text, fontSize);
  const tall = 1.35 * fontSize;
  const tops = [y - tall, y, y + height, y + height - tall, y + (height - tall) / 2];
  const lefts = [x, x + width - wide];
  const inPhoto = (left, top) => [clamp(left, photoWidth - wide), clamp(top, photoHeight - tall), wide, tall];
  const places = tops.flatMap(top => lefts.map(left => inPhoto(left, top)));
  const place = places.find(candidate => !taken.some(other => overlap(candidate, other)));
  if (!place) return null;
  taken.push(place);
  const [left, top] = place;
  return draw("text", { x: left + 0.2 * fontSize, y: top + fontSize, "font-size": fontSize }, text);
}

// Returns an SVG of the part of a photo that lies in a box. A photo without pixels is drawn as a blank.
function photoFigure([photoWidth, photoHeight, jpeg], box) {
  const [, , width, height] = box;
  const image = jpeg
    ? draw("image", { width: photoWidth, height: photoHeight, href: `data:image/jpeg;base64,${jpeg}` })
    : draw("path", { d: `M0 0H${photoWidth}V${photoHeight}H0Z`, fill: "#eceff3" });
  const part = draw("svg", { width, height, viewBox: box.join(" ") }, image);
  part.style.cssText = `width: ${width}px; height: ${height}px; max-height: none`;
  const attributes = {
    viewBox: `0 0 ${width} ${height}`,
    class: jpeg ? "" : "blank",
    role: "img",
    "aria-label": "The image and its boxes",
  };
  return draw("svg", attributes, part);
}

function rectangle(mark, [x, y, width, height], isLit) {
  const classes = `${weightOf(mark) < WEAK_WEIGHT ? "weak" : ""} ${isLit ? "lit" : ""}`;
  return draw("rect", { x, y, width, height, class: classes }, draw("title", {}, captionOf(mark)));
}

// Returns an SVG of a photo with its marks. With `crop`, it shows only what is inside the first mark.
// `named` and `lit` are the indices of the marks that get a label, and of those that are highlighted.
// `lines` is how many labels' heights make the photo's longer side.
function markedPhoto(photo, marks, { named = marks.keys(), lit = [], crop = false, lines = 16 }) {
  const [width, height] = photo;
  const boxes = marks.map(mark => boxOf(mark, photo));
  if (crop) return photoFigure(photo, boxes[0]);

  const figure = photoFigure(photo, [0, 0, width, height]);
  figure.append(...marks.map((mark, index) => rectangle(mark, boxes[index], lit.includes(index))));
  const fontSize = Math.max(width, height) / lines;
  const taken = [];
  for (const index of new Set([...lit, ...named])) {
    const label = placeLabel(captionOf(marks[index]), boxes[index], fontSize, photo, taken);
    if (!label) continue;
    if (lit.includes(index)) label.classList.add("lit");
    figure.append(label);
  }
  return figure;
}

// Shows a marked photo in the page's dialog. That is a step of the history, so Back closes it and leaves the list.
function enlarge(photo, marks, options) {
  const dialog = document.querySelector("dialog");
  const lines = Math.max(Math.min(innerWidth, innerHeight * 1.2) / 16, 28);
  dialog.replaceChildren(markedPhoto(photo, marks, { ...options, lines }), make("button", "", "Close"));
  dialog.onclick = () => dialog.close();
  dialog.showModal();
  if (isFramed) return;
  history.pushState({ isEnlarged: true }, "");
  dialog.onclose = () => {
    if (history.state?.isEnlarged) history.back();
  };
}

// Returns a marked photo that enlarges when it is pressed. `options.large` are further options for that.
function picture(photo, marks, options = {}) {
  const button = make("button", "picture", markedPhoto(photo, marks, options));
  button.title = "Enlarge";
  button.onclick = () => enlarge(photo, marks, { ...options, ...options.large });
  return button;
}
