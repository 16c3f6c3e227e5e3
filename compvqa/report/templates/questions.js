// The list of questions. Its filters and the opened question live in the address, so that Back and bookmarks work.
const filters = document.getElementById("filters"), list = document.getElementById("questions");
const more = document.getElementById("more"), earlier = document.getElementById("earlier"), PAGE = 50;
const address = () => new URLSearchParams(location.hash.slice(1));

function question(row, isOpen) {
  const notes = [row.verdict !== "right" && row.verdict && row.expected && `expected ${row.expected}`, ...remarks(row)];
  const answers = row.sides ? make("span", "", answerChip(row.sides[0]), " → ", answerChip(row.sides[1])) : answerChip(row);
  const summary = make("summary", "", make("span", "", row.question), make("small", "", notes.filter(Boolean).join(" · ")), answers);
  const node = make("details", "question", summary), link = make("a", "", `Question ${row.id}`);
  link.href = `#${new URLSearchParams({ question: row.id })}`;
  const fill = () => node.children.length === 1
    && node.append(explain(row), filters ? make("p", "quiet", link, `, image ${row.image}`) : "");
  node.ontoggle = fill;
  if (filters) summary.onclick = () => {
    const wanted = address();
    node.open ? wanted.delete("question") : wanted.set("question", row.id);
    history.replaceState(null, "", `#${wanted}`);
  };
  if ((node.open = isOpen)) fill();
  return node;
}

// Shows the page of rows that has the one at `opened`, and returns that one's element.
function show(rows, opened) {
  let start = opened - opened % PAGE, end = start;
  const page = from => rows.slice(from, from + PAGE).map((row, i) => question(row, !filters || from + i === opened));
  more.onclick = () => { list.append(...page(end)); more.hidden = (end += PAGE) >= rows.length; };
  earlier.onclick = () => { list.prepend(...page(start -= PAGE)); earlier.hidden = start === 0; };
  earlier.hidden = start === 0;
  list.replaceChildren();
  more.onclick();
  return list.children[opened - start];
}

function searched(row) {
  return row.words ??= [row.id, row.image, row.question, row.answer, row.expected, row.program, row.unused_program, ...remarks(row),
    ...(row.trace ?? []).map(step => step[1]), ...(row.programs ?? []).flatMap(each => each.slice(0, 3)),
    ...(row.queries ?? []).map(([query]) => query), ...(row.sides ?? []).map(searched)].join("\n").toLowerCase();
}

function filter() {
  const wanted = address(), words = (wanted.get("text") ?? "").toLowerCase().split(/\s+/), id = wanted.get("question");
  for (const field of filters.elements) if (field.value !== (wanted.get(field.name) ?? "")) field.value = wanted.get(field.name) ?? "";
  for (const bar of document.querySelectorAll(".bar")) bar.setAttribute("aria-pressed", bar.value === wanted.get("group"));
  const group = wanted.get("group") ? (groups.get(wanted.get("group")) ?? []).map(place => data.rows[place]) : data.rows;
  const rows = group.filter(row => ["verdict", "type", "status"].every(key => !wanted.get(key) || row[key] === wanted.get(key))
    && words.every(word => !word || searched(row).includes(word)));
  const place = rows.findIndex(row => row.id === id), missing = id && place < 0 ? ` Question ${id} is not among them.` : "";
  const count = document.getElementById("count"), opened = show(rows, Math.max(place, 0));
  count.textContent = `${rows.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")} match.${missing}`;
  if (id) (missing ? filters : opened).scrollIntoView();
}

// Each filter is one step of the history, and so is a whole search, however many keys it took.
let isTyping = false;
function go(wanted, isKey) {
  history[isKey && isTyping ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams([...wanted].filter(([, value]) => value))}`);
  isTyping = isKey;
  filter();
}

const groups = new Map(data.groups);
if (filters) {
  for (const select of filters.querySelectorAll("select")) {
    const values = select.name === "group" ? [...groups.keys()] : [...new Set(data.rows.map(row => row[select.name]))].filter(Boolean).sort();
    select.append(...values.map(value => new Option(value, value)));
    select.hidden = values.length === 0;
  }
  for (const bar of document.querySelectorAll(".bar")) bar.onclick = () => { go([["group", bar.value]], false); filters.scrollIntoView(); };
  filters.oninput = event => go(new FormData(filters), event.target.name === "text");
  filters.onsubmit = event => event.preventDefault();
  filters.elements.text.onblur = () => { isTyping = false; };
  onpopstate = () => { isTyping = false; filter(); };
  filter();
} else {
  show(data.rows, 0);
}
