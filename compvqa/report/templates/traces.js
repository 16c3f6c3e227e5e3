// What lies under an opened question: its steps, its programs and its scene graph.
const BLAMED = ["weakest step", "dead end"], NOT_THE_REASON = "Set aside: the program's steps, which are not the reason for this answer";

// Each card has the step in English and in its notation. The page's checkbox shows the second.
function steps(trace, photo, showPhoto) {
  let showsWhole = false;
  const cards = trace.map(([action, result, marks, wordedAction, wordedResult, flag]) => {
    const isCall = /^\w+\(/.test(action), isQuery = action.startsWith("query(");
    const options = { ...(isCall && { named: [] }), crop: isQuery && marks.length > 0 };
    const needsPhoto = (isQuery && showPhoto) || flag === "dead end";
    const figure = (marks.length || (needsPhoto && photo[2])) && picture(photo, marks, options);
    if (figure && !options.crop) showsWhole = true;
    return make("li", BLAMED.includes(flag) ? "blamed" : "", figure || "",
      make("span", "action", wordedAction), " ", make("b", "result", wordedResult),
      flag && make("span", "chip weak", flag), make("span", "notation", make("code", "", action), make("samp", "", `→ ${result}`)));
  });
  if (showPhoto && photo[2] && !showsWhole) cards.unshift(make("li", "", picture(photo, [])));
  return make("ol", "steps", ...cards);
}

function weighing(row) {
  const [heading, ...answers] = row.weighed, line = (tag, cells) => make("tr", "", ...cells.map(cell => make(tag, "", cell)));
  return make("div", "weighing", make("table", "", line("th", heading), ...answers.map(cells => line("td", cells))),
    row.shares && make("p", "shares", row.shares));
}

function setAside(row, photo) {
  const notation = row.unused_program && make("pre", "notation", row.unused_program);
  if (!row.set_aside) return notation && make("div", "notation quiet", "Not the reason for this answer:", notation);
  return make("details", "aside", make("summary", "", NOT_THE_REASON), notation, steps(row.set_aside, photo, false));
}

function program(row, [place, times], photo, isChosen) {
  const [code, answer, error, trace] = row.programs[place];
  return make("div", isChosen ? "program chosen" : "program",
    make("p", "", make("span", error ? "chip wrong" : "chip", error || answer), times > 1 && make("small", "", `written ${times} times`)),
    make("pre", "", code), trace.length > 0 && steps(trace, photo, isChosen));
}

// What gave the answer comes first: the chosen program, or the fallback.
function programs(row, photo) {
  const heading = (query, ...words) => make("h3", "", make("small", "", [...words, query === row.question ? "As asked" : "Rephrased"].join(" · ")), query);
  const chosen = [], others = [];
  for (const [query, written] of row.queries) {
    const first = written.find(each => each[2]), rest = written.filter(each => !each[2]);
    if (first) chosen.push(heading(query, "Chosen"), program(row, first, photo, true));
    if (rest.length) others.push(heading(query), ...rest.map(each => program(row, each, photo, false)));
  }
  const tally = make("p", "tally", ...row.votes.map(([text, isFailure]) => make("span", isFailure ? "chip wrong" : "chip", text)));
  const fold = others.length > 0 && make("details", "others", make("summary", "", chosen.length ? "The other programs" : "The programs"), ...others);
  if (fold) fold.open = !chosen.length;
  const rephrasings = row.rephrasings && make("ul", "rephrasings quiet", ...row.rephrasings.map(text => make("li", "", text)));
  return [tally, make("p", "reason", row.reason), rephrasings, ...chosen, row.trace && steps(row.trace, photo, true), fold];
}

function graph([objects, edges, note], photo) {
  const isCrowded = photo[2] && objects.length > 12, all = [...objects.keys()];
  const figure = picture(photo, objects.map(([mark]) => mark), { named: isCrowded ? [] : all, lines: 30, large: { named: all } });
  let held = [];
  const item = (lit, ...content) => {
    const node = make("li", "", ...content);
    node.tabIndex = 0;
    node.onfocus = () => figure.light(held = lit);
    node.onblur = event => { held = []; if (event.relatedTarget !== figure) figure.light(held); };
    node.onclick = () => node.focus();
    node.onpointerenter = () => figure.light(lit);
    node.onpointerleave = () => figure.light(held);
    return node;
  };
  const probability = value => value < 1 && make("small", "", ` ${value.toFixed(2)}`), name = i => make("b", "", objects[i][0][0]);
  const facts = make("ul", "",
    ...objects.map(([mark, attributes], i) => item([i], name(i), probability(mark[5]), attributes.length > 0 && ` is ${attributes.join(", ")}`)),
    ...edges.map(([from, relation, to, value]) => item([from, to], name(from), ` ${relation} `, name(to), probability(value))));
  const cue = make("p", "quiet cue", `Scroll this list for all ${objects.length + edges.length} facts.`);
  new ResizeObserver(() => { cue.hidden = facts.scrollHeight <= facts.clientHeight + 1; }).observe(facts);
  return [make("h3", "", "Scene graph"),
    make("div", isCrowded ? "graph crowded" : "graph", figure, make("div", "", cue, facts, note && make("p", "quiet", note)))];
}

// A program that has no steps to show, as a parser's, is always given in its notation.
function reasoning(row, photo) {
  return [
    row.cause && make("p", "cause", `Cause of the error: ${row.cause}`),
    row.program && make("pre", row.trace ? "notation" : "", row.program),
    row.expected_program && make("pre", "quiet", `expected ${row.expected_program}`),
    ...(row.queries ? programs(row, photo) : [steps(row.trace ?? [], photo, true)]),
    row.weighed && weighing(row),
    setAside(row, photo),
  ];
}

const remarks = row => row.remarks ?? [];
const answerChip = row => make("span", `chip answer ${row.verdict ?? ""}`, row.answer);

// A row of a comparison has `sides`: the rows of its two runs.
function explain(row) {
  const scene = data.scenes[row.image], photo = data.photos[row.image] ?? [400, 400 * (scene?.[3] ?? 0.75), null];
  const side = (each, i) => make("section", "", make("h3", "", make("small", "", "AB"[i]), `${each.run} `, answerChip(each)),
    make("p", "quiet", remarks(each).join(" · ")), ...reasoning(each, photo));
  const parts = make("div", "", ...(row.sides ? [make("div", "sides", ...row.sides.map(side))] : reasoning(row, photo)),
    ...(scene ? graph(scene, photo) : []));
  if (parts.querySelector(".blank")) parts.prepend(make("p", "quiet", "There is no photo for this image, so its boxes are drawn on a blank."));
  return parts;
}
