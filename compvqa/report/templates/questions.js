// The list of questions. Its filters and the opened question live in the address, so that Back and bookmarks work.

const ROWS_AT_ONCE = 50;
const SELECTED_FIELDS = ["verdict", "type", "status", "decider"];

const filters = document.getElementById("filters"); // a page of ask.py has none
const list = document.getElementById("questions");
const moreButton = document.getElementById("more");
const earlierButton = document.getElementById("earlier");
const countLine = document.getElementById("count");
const groups = new Map(data.groups); // the indices of each bar's rows, by its name
const emptyNotes = new Map(data.emptyNotes);

let shownAddress = location.hash.slice(1);
let isTyping = false;

// Returns a copy of the parameters that the list now shows.
const address = () => new URLSearchParams(shownAddress);

// Puts these parameters into the address, as a new step of the history or in place of the current one.
function setAddress(wanted, isNewStep) {
  const nonEmpty = [...wanted].filter(([, value]) => value);
  shownAddress = String(new URLSearchParams(nonEmpty));
  if (isFramed) return;
  if (isNewStep) history.pushState(null, "", `#${shownAddress}`);
  else history.replaceState(null, "", `#${shownAddress}`);
  // The browser would scroll to where a longer list had been, so this script scrolls to what an address names.
  history.scrollRestoration = shownAddress ? "manual" : "auto";
}

// Returns the line that a closed question shows.
function questionSummary(row) {
  const showsExpected = row.verdict && row.verdict !== "right" && row.expected;
  const notes = showsExpected ? [`expected ${row.expected}`, ...remarks(row)] : remarks(row);
  const answers = row.sides
    ? make("span", "", answerChip(row.sides[0]), " → ", answerChip(row.sides[1]))
    : answerChip(row);
  return make("summary", "", make("span", "", row.question), make("small", "", notes.join(" · ")), answers);
}

// Returns the line with a question's ids, and a link to it.
function questionLink(row) {
  const link = make(isFramed ? "span" : "a", "", `Question ${row.id}`);
  link.href = `#${new URLSearchParams({ question: row.id })}`;
  return make("p", "quiet", link, `, image ${row.image}`);
}

// Returns a question that unfolds. Its reasoning is drawn when it is first opened.
function question(row, isOpen) {
  const summary = questionSummary(row);
  const node = make("details", "question", summary);
  const fill = () => {
    if (node.children.length > 1) return;
    node.append(explain(row));
    if (filters) node.append(questionLink(row));
  };
  node.ontoggle = fill;
  if (filters) {
    summary.onclick = () => {
      const wanted = address();
      if (node.open) wanted.delete("question");
      else wanted.set("question", row.id);
      setAddress(wanted, false);
    };
  }
  node.open = isOpen;
  if (isOpen) fill();
  return node;
}

// Shows the stretch of rows that has the one at index `opened`, and returns that one's element.
function showRows(rows, opened) {
  let start = opened - (opened % ROWS_AT_ONCE);
  let end = start;
  const stretchFrom = first =>
    rows.slice(first, first + ROWS_AT_ONCE).map((row, offset) => question(row, !filters || first + offset === opened));
  const showMore = () => {
    list.append(...stretchFrom(end));
    end += ROWS_AT_ONCE;
    moreButton.hidden = end >= rows.length;
  };
  const showEarlier = () => {
    start -= ROWS_AT_ONCE;
    list.prepend(...stretchFrom(start));
    earlierButton.hidden = start === 0;
  };
  moreButton.onclick = showMore;
  earlierButton.onclick = showEarlier;
  earlierButton.hidden = start === 0;
  list.replaceChildren();
  showMore();
  return list.children[opened - start];
}

// Returns the rows that pass every filter: the menus, the pressed bars and the search.
function matchingRows(wanted) {
  const bars = wanted.getAll("group").map(name => new Set(groups.get(name)));
  const isSelected = row => SELECTED_FIELDS.every(field => !wanted.get(field) || row[field] === wanted.get(field));
  const rows = data.rows.filter((row, index) => isSelected(row) && bars.every(bar => bar.has(index)));
  return search(rows, wanted.get("text") ?? "");
}

// Sets the form and the bars to what the address says.
function showFilters(wanted) {
  for (const field of filters.querySelectorAll("[name]")) {
    const value = wanted.get(field.name) ?? "";
    if (field.value !== value) field.value = value;
  }
  const pressed = wanted.getAll("group");
  for (const bar of document.querySelectorAll(".bar")) bar.setAttribute("aria-pressed", pressed.includes(bar.value));
  document.getElementById("pressed").replaceChildren(...pressed.map(clearButton));
}

// Returns a button that clears the filter of a pressed bar.
function clearButton(name) {
  const button = make("button", "", `${name} ✕`);
  button.type = "button";
  button.title = "Clear this filter";
  button.onclick = () => {
    toggleBar(name);
    bringIntoView(filters, countLine);
  };
  return button;
}

// Scrolls one element to the top of the screen, and gives the keyboard's focus to another.
function bringIntoView(top, focused) {
  top.scrollIntoView();
  focused.focus({ preventScroll: true });
}

// Returns the sentences that say how many rows match, and why a pressed bar or the named question has none.
function countText(wanted, rows, hasNamedRow) {
  const sentences = [`${rows.length.toLocaleString("en")} of ${data.rows.length.toLocaleString("en")} match.`];
  for (const name of wanted.getAll("group")) {
    if (groups.get(name)?.length === 0) {
      sentences.push(emptyNotes.get(name) ?? `No question in '${name}' is in this page's sample.`);
    }
  }
  const id = wanted.get("question");
  if (id && !hasNamedRow) sentences.push(`Question ${id} is not among them.`);
  return sentences.join(" ");
}

// Draws the list that the address names. With `movesThere`, the screen and the keyboard's focus move to it.
function showList(movesThere) {
  const wanted = address();
  const rows = matchingRows(wanted);
  const id = wanted.get("question");
  const index = rows.findIndex(row => row.id === id);
  const opened = showRows(rows, Math.max(index, 0));
  showFilters(wanted);
  countLine.textContent = countText(wanted, rows, index >= 0);
  if (!movesThere) return;
  if (index >= 0) bringIntoView(opened, opened.firstChild);
  else if (shownAddress) bringIntoView(filters, countLine);
}

// Applies changed filters. Each change is one step of the history, and so is a whole search, however many keys it took.
function applyFilters(wanted, isKeystroke) {
  wanted.delete("question");
  const continuesSearch = isKeystroke && isTyping;
  setAddress(wanted, !continuesSearch);
  isTyping = isKeystroke;
  showList(false);
}

// Presses a bar or releases it, and returns whether it is now pressed.
// It takes the place of another bar of its chart, since no question is in both.
function toggleBar(name) {
  const chartOf = group => group.split(": ")[0];
  const wanted = address();
  const before = wanted.getAll("group");
  const isPressed = !before.includes(name);
  const after = before.filter(group => chartOf(group) !== chartOf(name));
  if (isPressed) after.push(name);
  wanted.delete("group");
  for (const group of after) wanted.append("group", group);
  applyFilters(wanted, false);
  return isPressed;
}

// Gives a menu an option for each value that the rows have in its field, or hides it if they have none.
function fillMenu(select) {
  const values = [...new Set(data.rows.map(row => row[select.name]))].filter(Boolean).sort();
  const labelOf = value => (select.name === "decider" ? `Decided by ${value}` : value);
  select.append(...values.map(value => new Option(labelOf(value), value)));
  select.hidden = values.length === 0;
}

function setUpFilters() {
  filters.querySelectorAll("select").forEach(fillMenu);
  for (const bar of document.querySelectorAll(".bar")) {
    bar.onclick = () => {
      const isPressed = toggleBar(bar.value);
      if (isPressed) bringIntoView(filters, countLine);
    };
  }
  filters.oninput = ({ target }) => {
    const wanted = address();
    wanted.set(target.name, target.value);
    applyFilters(wanted, target.name === "text");
  };
  filters.onsubmit = event => event.preventDefault();
  filters.elements.text.onblur = () => {
    isTyping = false;
  };
  if (shownAddress) history.scrollRestoration = "manual";
}

// Follows Back and Forward. A step back from an enlarged picture leads to the same address, and only closes that.
function followHistory() {
  document.querySelector("dialog").close();
  if (!filters || location.hash.slice(1) === shownAddress) return;
  shownAddress = location.hash.slice(1);
  isTyping = false;
  showList(true);
}

if (filters) {
  setUpFilters();
  showList(true);
} else {
  showRows(data.rows, 0);
}
addEventListener("popstate", followHistory);
