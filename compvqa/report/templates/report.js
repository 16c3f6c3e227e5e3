// Questions, answers and code reach the page only as text nodes, so none of them can become markup.
const data = JSON.parse(document.getElementById("data").textContent);
const filters = document.getElementById("filters"), list = document.getElementById("questions");
const more = document.getElementById("more"), PAGE = 50;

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

// `marks` are [label, x1, y1, x2, y2, weight], as shares of the photo. With `crop`, only the first one's part shows.
function picture(photo, marks, { labels = true, crop = false } = {}) {
  const [width, height, jpeg] = photo, size = Math.max(width, height) / (marks.length > 8 ? 24 : 16);
  const boxes = marks.map(([, x1, y1, x2, y2]) => [x1 * width, y1 * height, Math.max(x2 - x1, 0) * width, Math.max(y2 - y1, 0) * height]);
  const image = jpeg ? draw("image", { width, height, href: `data:image/jpeg;base64,${jpeg}` })
    : draw("path", { d: `M0 0H${width}V${height}H0Z`, fill: "#d5dae1" });
  const [x, y, w, h] = crop ? boxes[0] : [0, 0, width, height];
  const inner = draw("svg", { width: w, height: h, viewBox: [x, y, w, h].join(" ") }, image);
  inner.style.cssText = `width: ${w}px; height: ${h}px; max-height: none`;
  const drawn = crop ? [] : boxes.map(([x, y, width, height], i) => draw("g", {},
    draw("rect", { x, y, width, height, opacity: 0.7 + 0.3 * Math.min(marks[i][5], 1) }, draw("title", {}, `${marks[i][0]} (${marks[i][5]})`)),
    labels ? draw("text", { x: Math.max(x, 0) + 2, y: Math.max(y - size / 4, size), "font-size": size }, marks[i][0]) : ""));
  return draw("svg", { viewBox: `0 0 ${w} ${h}`, role: "img", "aria-label": "The photo, with this step's boxes" }, inner, ...drawn);
}

function steps(trace, photo, showPhoto) {
  const cards = trace.map(([action, result, marks]) => {
    const isCall = /^\w+\(/.test(action), isQuery = action.startsWith("query(");
    const options = { labels: !isCall, crop: isQuery && marks.length > 0 };
    const figure = (marks.length || (isQuery && showPhoto)) && picture(photo, marks, options);
    return make("li", "", figure || "", make("code", "", action), make("b", "", `→ ${result}`));
  });
  if (showPhoto && photo[2] && !cards.some(card => card.querySelector("svg"))) cards.unshift(make("li", "", picture(photo, [])));
  return make("ol", "steps", ...cards);
}

function programs(row, photo) {
  return row.queries.flatMap(([query, written], index) => [
    make("h3", "", make("small", "", index ? "Rephrased" : "As asked"), query),
    ...written.map(([place, times, isChosen]) => {
      const [code, answer, error, trace] = row.programs[place];
      return make("div", isChosen ? "program chosen" : "program",
        make("p", "", make("span", error ? "chip wrong" : "chip", error || answer),
          times > 1 && make("small", "", `written ${times} times`), isChosen && make("strong", "", "Chosen")),
        make("pre", "", code), trace.length > 0 && steps(trace, photo, isChosen));
    }),
  ]);
}

function graph([objects, edges, note], photo) {
  const figure = picture(photo, objects.map(([mark]) => mark)), boxes = figure.querySelectorAll("g");
  const item = (lit, ...content) => {
    const node = make("li", "", ...content);
    node.onpointerenter = node.onpointerleave = event => lit.forEach(i => boxes[i].classList.toggle("lit", event.type === "pointerenter"));
    return node;
  };
  const chance = value => value < 1 && make("small", "", ` ${value.toFixed(2)}`), name = i => make("b", "", objects[i][0][0]);
  return [make("h3", "", "Scene graph"), make("div", objects.length > 12 ? "graph crowded" : "graph", figure, make("ul", "",
    ...objects.map(([mark, attributes], i) => item([i], name(i), chance(mark[5]), attributes.length > 0 && ` is ${attributes.join(", ")}`)),
    ...edges.map(([from, relation, to, value]) => item([from, to], name(from), ` ${relation} `, name(to), chance(value))),
    note && make("li", "quiet", note)))];
}

function explain(row) {
  const photo = data.photos[row.image] ?? [400, 300, null], scene = data.scenes[row.image];
  const parts = [row.program && make("pre", "", row.program)];
  if (row.expected_program) parts.push(make("pre", "quiet", `expected ${row.expected_program}`));
  if (row.queries) parts.push(...programs(row, photo));
  if (row.queries && row.trace) parts.push(make("h3", "", "No program gave an answer, so the question was asked outright"));
  if (row.trace || !row.queries) parts.push(steps(row.trace ?? [], photo, true));
  if (row.unused_program) parts.push(make("p", "quiet", `Not the reason for this answer: ${row.unused_program}`));
  return [...parts, ...(scene ? graph(scene, photo) : []), filters && make("p", "quiet", `Question ${row.id}, image ${row.image}`)];
}

function question(row, isOpen) {
  const notes = [row.verdict === "wrong" && row.expected && `expected ${row.expected}`, row.status !== "ok" && row.status, row.decided_by];
  const node = make("details", "question", make("summary", "", make("span", "", row.question),
    make("small", "", notes.filter(Boolean).join(" · ")), make("span", `chip ${row.verdict ?? ""}`, row.answer)));
  const fill = () => node.children.length === 1 && node.append(make("div", "", ...explain(row)));
  node.ontoggle = fill;
  if ((node.open = isOpen)) fill();
  return node;
}

function show(rows, from) {
  list.append(...rows.slice(from, from + PAGE).map((row, i) => question(row, !filters || from + i === 0)));
  more.hidden = from + PAGE >= rows.length;
  more.onclick = () => show(rows, from + PAGE);
}

// The filters live in the address, so a view can be bookmarked.
function filter() {
  const wanted = new URLSearchParams(location.hash.slice(1)), text = (wanted.get("text") ?? "").toLowerCase();
  for (const field of filters.elements) field.value = wanted.get(field.name) ?? "";
  const words = row => [row.id, row.image, row.question, row.answer, row.expected, row.program, row.unused_program, row.decided_by,
    ...(row.programs ?? []).map(p => p[0])];
  const rows = data.rows.filter(row => ["verdict", "type", "status"].every(key => !wanted.get(key) || row[key] === wanted.get(key))
    && (!text || words(row).join("\n").toLowerCase().includes(text)));
  document.getElementById("count").textContent = `${rows.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")} match.`;
  list.replaceChildren();
  show(rows, 0);
}

if (filters) {
  for (const select of filters.querySelectorAll("select")) {
    const values = [...new Set(data.rows.map(row => row[select.name]))].filter(Boolean).sort();
    select.append(...values.map(value => new Option(value)));
    select.hidden = values.length === 0;
  }
  filters.oninput = () => location.replace(`#${new URLSearchParams(new FormData(filters))}`);
  filters.onsubmit = event => event.preventDefault();
  onhashchange = filter;
  filter();
} else {
  show(data.rows, 0);
}
