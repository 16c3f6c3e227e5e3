// What lies under an opened question: its steps, its programs and how they were weighed. rows.py makes the rows.

const BLAMED_FLAGS = ["weakest step", "dead end"];
const NOT_THE_REASON = "Set aside: the program's steps, which are not the reason for this answer";
const BLANK_WIDTH = 400;

const remarks = row => row.remarks ?? [];
const answerChip = row => make("span", `chip answer ${row.verdict ?? ""}`, row.answer);

// Returns all that an opened question shows. A row of a comparison has `sides`: the rows of its two runs.
function explain(row) {
  const scene = data.scenes[row.image];
  const photo = data.photos[row.image] ?? blankPhoto(scene);
  const parts = row.sides
    ? make("div", "", make("div", "sides", side("A", row.sides[0], photo), side("B", row.sides[1], photo)))
    : make("div", "", ...reasoning(row, photo));
  if (scene) parts.append(...sceneGraph(scene, photo));
  if (parts.querySelector(".blank")) {
    parts.prepend(make("p", "quiet", "There is no photo for this image, so its boxes are drawn on a blank."));
  }
  return parts;
}

// Returns a photo without pixels, in the shape of the scene if there is one.
function blankPhoto(scene) {
  const [, , , heightOverWidth = 0.75] = scene ?? [];
  return [BLANK_WIDTH, BLANK_WIDTH * heightOverWidth, null];
}

// Returns one run's half of a comparison.
function side(letter, row, photo) {
  const heading = make("h3", "", make("small", "", letter), `${row.run} `, answerChip(row));
  return make("section", "", heading, make("p", "quiet", remarks(row).join(" · ")), ...reasoning(row, photo));
}

// Returns the parts of one answer's reasoning. A program without steps, as a parser's, always shows its notation.
function reasoning(row, photo) {
  return [
    row.cause && make("p", "cause", `Cause of the error: ${row.cause}`),
    row.program && make("pre", row.trace ? "notation" : "", row.program),
    row.expected_program && make("pre", "quiet", `expected ${row.expected_program}`),
    ...(row.queries ? generatedPrograms(row, photo) : [steps(row.trace ?? [], photo, true)]),
    row.weighed && weighing(row),
    setAside(row, photo),
  ];
}

// Returns a list with a card for each step. With `showPhoto`, the whole photo comes first unless a card shows it.
function steps(trace, photo, showPhoto) {
  const cards = trace.map(step => stepCard(step, photo, showPhoto));
  const items = cards.map(card => card.item);
  if (showPhoto && hasPixels(photo) && !cards.some(card => card.showsWholePhoto)) {
    items.unshift(make("li", "", picture(photo, [])));
  }
  return make("ol", "steps", ...items);
}

// Draws a `Card` of rows.py. It has the step in English and in its notation, which the page's checkbox shows.
function stepCard([action, result, marks, wordedAction, wordedResult, flag], photo, showPhoto) {
  const isCall = /^\w+\(/.test(action);
  const isQuery = action.startsWith("query(");
  const needsPhoto = (isQuery && showPhoto) || flag === "dead end";
  const hasPicture = marks.length > 0 || (needsPhoto && hasPixels(photo));
  const options = { crop: isQuery && marks.length > 0 };
  if (isCall) options.named = [];

  const item = make("li", BLAMED_FLAGS.includes(flag) ? "blamed" : "",
    hasPicture && picture(photo, marks, options),
    make("span", "action", wordedAction),
    " ",
    make("b", "result", wordedResult),
    flag && make("span", "chip weak", flag),
    make("span", "notation", make("code", "", action), make("samp", "", `→ ${result}`)));
  return { item, showsWholePhoto: hasPicture && !options.crop };
}

// Returns the table of each source's probabilities, and the sentence with their shares.
function weighing(row) {
  const [heading, ...answers] = row.weighed;
  const tableRow = (tag, cells) => make("tr", "", ...cells.map(cell => make(tag, "", cell)));
  const table = make("table", "", tableRow("th", heading), ...answers.map(cells => tableRow("td", cells)));
  return make("div", "weighing", table, row.shares && make("p", "shares", row.shares));
}

// Returns the program that did not decide the answer, folded away, or nothing if there is none.
function setAside(row, photo) {
  const notation = row.unused_program && make("pre", "notation", row.unused_program);
  if (!row.set_aside) return notation && make("div", "notation quiet", "Not the reason for this answer:", notation);
  return make("details", "aside", make("summary", "", NOT_THE_REASON), notation, steps(row.set_aside, photo, false));
}

// Returns the vote, then what gave the answer, which is the chosen program or the fallback, then the other programs.
function generatedPrograms(row, photo) {
  const chosen = [];
  const others = [];
  for (const [query, written] of row.queries) {
    const origin = query === row.question ? "As asked" : "Rephrased";
    const winner = written.find(([, , isChosen]) => isChosen);
    const rest = written.filter(each => each !== winner);
    if (winner) chosen.push(queryHeading(`Chosen · ${origin}`, query), generatedProgram(row, winner, photo));
    if (rest.length) others.push(queryHeading(origin, query), ...rest.map(each => generatedProgram(row, each, photo)));
  }
  const votes = row.votes.map(([text, isFailure]) => make("span", isFailure ? "chip wrong" : "chip", text));
  return [
    make("p", "tally", ...votes),
    make("p", "reason", row.reason),
    row.rephrasings && make("ul", "rephrasings quiet", ...row.rephrasings.map(text => make("li", "", text))),
    ...chosen,
    row.trace && steps(row.trace, photo, true),
    others.length > 0 && foldedPrograms(others, chosen.length > 0),
  ];
}

function queryHeading(remark, query) {
  return make("h3", "", make("small", "", remark), query);
}

// Returns one program's outcome, code and steps. `index` is its place in the row's `programs`.
function generatedProgram(row, [index, times, isChosen], photo) {
  const [code, answer, error, trace] = row.programs[index];
  const outcome = make("span", error ? "chip wrong" : "chip", error || answer);
  return make("div", isChosen ? "program chosen" : "program",
    make("p", "", outcome, times > 1 && make("small", "", `written ${times} times`)),
    make("pre", "", code),
    trace.length > 0 && steps(trace, photo, isChosen));
}

// Returns the programs that were not chosen. They start unfolded only if none was.
function foldedPrograms(programs, hasChosen) {
  const summary = make("summary", "", hasChosen ? "The other programs" : "The programs");
  const fold = make("details", "others", summary, ...programs);
  fold.open = !hasChosen;
  return fold;
}
