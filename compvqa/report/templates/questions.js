// The list of questions. Its filters and the opened question live in the address, so that Back and bookmarks work.
const filters = document.getElementById("filters"), list = document.getElementById("questions");
const more = document.getElementById("more"), earlier = document.getElementById("earlier"), PAGE = 50;
const count = document.getElementById("count"), groups = new Map(data.groups), emptyNotes = new Map(data.emptyNotes);
let shownAddress = location.hash.slice(1);
const address = () => new URLSearchParams(shownAddress);

// The browser would scroll to where a longer list had been, so an address that names a place is left to this script.
function setAddress(wanted, isNewStep) {
  shownAddress = String(new URLSearchParams([...wanted].filter(([, value]) => value)));
  if (isFramed) return;
  history[isNewStep ? "pushState" : "replaceState"](null, "", `#${shownAddress}`);
  history.scrollRestoration = shownAddress ? "manual" : "auto";
}

function question(row, isOpen) {
  const notes = [row.verdict !== "right" && row.verdict && row.expected && `expected ${row.expected}`, ...remarks(row)];
  const answers = row.sides ? make("span", "", answerChip(row.sides[0]), " → ", answerChip(row.sides[1])) : answerChip(row);
  const summary = make("summary", "", make("span", "", row.question), make("small", "", notes.filter(Boolean).join(" · ")), answers);
  const node = make("details", "question", summary), link = make(isFramed ? "span" : "a", "", `Question ${row.id}`);
  link.href = `#${new URLSearchParams({ question: row.id })}`;
  const fill = () => node.children.length === 1
    && node.append(explain(row), filters ? make("p", "quiet", link, `, image ${row.image}`) : "");
  node.ontoggle = fill;
  if (filters) summary.onclick = () => {
    const wanted = address();
    node.open ? wanted.delete("question") : wanted.set("question", row.id);
    setAddress(wanted, false);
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

// The filters, and the bars of different charts, add up.
function matching(wanted) {
  const bars = wanted.getAll("group").map(name => new Set(groups.get(name)));
  const isChosen = row => ["verdict", "type", "status", "decider"].every(key => !wanted.get(key) || row[key] === wanted.get(key));
  return search(data.rows.filter((row, place) => isChosen(row) && bars.every(bar => bar.has(place))), wanted.get("text") ?? "");
}

function showFilters(wanted) {
  const pressed = wanted.getAll("group");
  for (const field of filters.querySelectorAll("[name]")) {
    const value = wanted.get(field.name) ?? "";
    if (field.value !== value) field.value = value;
  }
  for (const bar of document.querySelectorAll(".bar")) bar.setAttribute("aria-pressed", pressed.includes(bar.value));
  document.getElementById("pressed").replaceChildren(...pressed.map(name => {
    const button = make("button", "", `${name} ✕`);
    button.type = "button";
    button.title = "Clear this filter";
    button.onclick = () => { toggle(name); follow(count, filters); };
    return button;
  }));
}

function follow(focused, top) {
  top.scrollIntoView();
  focused.focus({ preventScroll: true });
}

// Draws the list that the address names. With `goesThere`, the screen and the keyboard's focus move to it.
function filter(goesThere) {
  const wanted = address(), id = wanted.get("question"), rows = matching(wanted);
  const place = rows.findIndex(row => row.id === id), opened = show(rows, Math.max(place, 0));
  const whyEmpty = wanted.getAll("group").filter(name => groups.get(name)?.length === 0)
    .map(name => emptyNotes.get(name) ?? `No question in '${name}' is in this page's sample.`);
  showFilters(wanted);
  count.textContent = [`${rows.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")} match.`, ...whyEmpty,
    id && place < 0 && `Question ${id} is not among them.`].filter(Boolean).join(" ");
  if (goesThere && place >= 0) follow(opened.firstChild, opened);
  else if (goesThere && shownAddress) follow(count, filters);
}

// Each filter is one step of the history, and so is a whole search, however many keys it took.
let isTyping = false;
function go(wanted, isKey) {
  wanted.delete("question");
  setAddress(wanted, !(isKey && isTyping));
  isTyping = isKey;
  filter(false);
}

// A bar takes the place of another of its chart, since no question is in both. Returns whether it is now pressed.
function toggle(name) {
  const wanted = address(), pressed = wanted.getAll("group"), chartOf = group => group.split(": ")[0];
  const kept = pressed.filter(group => chartOf(group) !== chartOf(name)), isPressed = !pressed.includes(name);
  wanted.delete("group");
  for (const group of isPressed ? [...kept, name] : kept) wanted.append("group", group);
  go(wanted, false);
  return isPressed;
}

if (filters) {
  for (const select of filters.querySelectorAll("select")) {
    const values = [...new Set(data.rows.map(row => row[select.name]))].filter(Boolean).sort();
    select.append(...values.map(value => new Option(select.name === "decider" ? `Decided by ${value}` : value, value)));
    select.hidden = values.length === 0;
  }
  for (const bar of document.querySelectorAll(".bar")) bar.onclick = () => toggle(bar.value) && follow(count, filters);
  filters.oninput = ({ target }) => {
    const wanted = address();
    wanted.set(target.name, target.value);
    go(wanted, target.name === "text");
  };
  filters.onsubmit = event => event.preventDefault();
  filters.elements.text.onblur = () => { isTyping = false; };
  if (shownAddress) history.scrollRestoration = "manual";
  filter(true);
} else {
  show(data.rows, 0);
}

// A step back from an enlarged picture leads to the same address, and changes nothing else.
onpopstate = () => {
  document.querySelector("dialog").close();
  if (!filters || location.hash.slice(1) === shownAddress) return;
  shownAddress = location.hash.slice(1);
  isTyping = false;
  filter(true);
};
