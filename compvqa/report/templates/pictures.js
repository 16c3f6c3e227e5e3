// Questions, answers and code reach the page only as text nodes, so none of them can become markup.
const data = JSON.parse(document.getElementById("data").textContent);
// In a notebook's frame the page has no address or history of its own.
const isFramed = location.protocol === "about:";
const WEAK = 0.5, ruler = document.createElement("canvas").getContext("2d");
ruler.font = "600 100px sans-serif";

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(child => child || child === 0));
  return node;
}

function draw(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A label takes the first free place at its box, inside the picture. Where there is none, it is left out.
function label(text, [x, y, w, h], size, width, height, taken) {
  const room = name => (ruler.measureText(name).width / 100 + 0.4) * size, tall = 1.35 * size;
  while (text.length > 2 && room(text) > width) text = `${text.slice(0, Math.min(text.length - 2, 80))}…`;
  const wide = room(text), within = (value, most) => Math.max(Math.min(value, most), 0);
  const places = [y - tall, y, y + h, y + h - tall, y + (h - tall) / 2].flatMap(top =>
    [x, x + w - wide].map(left => [within(left, width - wide), within(top, height - tall)]));
  const place = places.find(([left, top]) => taken.every(([l, t, r, b]) => left >= r || left + wide <= l || top >= b || top + tall <= t));
  if (!place) return "";
  taken.push([...place, place[0] + wide, place[1] + tall]);
  return draw("text", { x: place[0] + 0.2 * size, y: place[1] + size, "font-size": size }, text);
}

// `marks` are [label, x1, y1, x2, y2, weight], as shares of the photo. With `crop`, only the first one's part shows.
// `named` and `lit` are places in `marks`. `lines` is how many labels' heights make the picture's longer side.
function canvas([width, height, jpeg], marks, { named = marks.keys(), lit = [], crop = false, lines = 16 }) {
  const boxes = marks.map(([, x1, y1, x2, y2]) => [x1 * width, y1 * height, Math.max(x2 - x1, 0) * width, Math.max(y2 - y1, 0) * height]);
  const image = jpeg ? draw("image", { width, height, href: `data:image/jpeg;base64,${jpeg}` })
    : draw("path", { d: `M0 0H${width}V${height}H0Z`, fill: "#eceff3" });
  const [x, y, w, h] = crop ? boxes[0] : [0, 0, width, height];
  const inner = draw("svg", { width: w, height: h, viewBox: [x, y, w, h].join(" ") }, image);
  inner.style.cssText = `width: ${w}px; height: ${h}px; max-height: none`;
  const figure = draw("svg", { viewBox: `0 0 ${w} ${h}`, class: jpeg ? "" : "blank", role: "img", "aria-label": "The image and its boxes" }, inner);
  if (crop) return figure;
  const caption = ([name, , , , , weight]) => weight < 1 ? `${name} ${weight.toFixed(2)}` : name, taken = [];
  figure.append(...boxes.map(([x, y, width, height], i) => draw("rect",
    { x, y, width, height, class: `${marks[i][5] < WEAK ? "weak" : ""} ${lit.includes(i) ? "lit" : ""}` }, draw("title", {}, caption(marks[i])))));
  for (const i of new Set([...lit, ...named])) {
    const text = label(caption(marks[i]), boxes[i], Math.max(width, height) / lines, width, height, taken);
    if (text && lit.includes(i)) text.classList.add("lit");
    figure.append(text);
  }
  return figure;
}

// A picture that enlarges when it is pressed. Its `light` draws it again with some boxes lit.
function picture(photo, marks, options = {}) {
  const button = make("button", "picture", canvas(photo, marks, options)), dialog = document.querySelector("dialog");
  button.title = "Enlarge";
  button.light = lit => button.replaceChildren(canvas(photo, marks, { ...options, lit }));
  button.onclick = () => {
    const large = { ...options, ...options.large, lines: Math.max(Math.min(innerWidth, innerHeight * 1.2) / 16, 28) };
    dialog.replaceChildren(canvas(photo, marks, large), make("button", "", "Close"));
    dialog.onclick = () => dialog.close();
    dialog.showModal();
    // It is a step of the history, so that Back closes it and leaves the list alone.
    if (isFramed) return;
    history.pushState({ isEnlarged: true }, "");
    dialog.onclose = () => history.state?.isEnlarged && history.back();
  };
  return button;
}
