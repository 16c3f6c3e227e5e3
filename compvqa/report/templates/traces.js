// What lies under an opened question: its steps, its programs and its scene graph.
const strength = marks => Math.max(...marks.map(mark => mark[5]));

// A weight passes on to the next steps, so the weakest is the step that kept the least of what it was given.
function weakest(trace) {
  let given = 1, place = -1, least = Infinity;
  trace.forEach(([action, , marks], i) => {
    if (!marks.length) return;
    const weight = Math.max(strength(marks), 0.001), kept = weight / (action.startsWith("select") ? 1 : given);
    if (weight < WEAK && kept < least) [place, least] = [i, kept];
    given = weight;
  });
  return place;
}

function steps(trace, photo, showPhoto, isProgram) {
  const blamed = isProgram ? weakest(trace) : -1;
  let showsWhole = false;
  const cards = trace.map(([action, result, marks], i) => {
    const isCall = /^\w+\(/.test(action), isQuery = action.startsWith("query(");
    const options = { ...(isCall && { named: [] }), crop: isQuery && marks.length > 0 };
    const figure = (marks.length || (isQuery && showPhoto && photo[2])) && picture(photo, marks, options);
    if (figure && !options.crop) showsWhole = true;
    const isUntold = ([, , , , , weight]) => weight < 1 && !result.includes(weight.toFixed(2));
    const weights = marks.some(isUntold) && make("small", "weights", `weight ${marks.map(mark => mark[5].toFixed(2)).join(", ")}`);
    const isWeak = isProgram && marks.length > 0 && strength(marks) < WEAK;
    return make("li", i === blamed ? "weakest" : "", figure || "", make("code", "", action), make("b", "", `→ ${result}`), weights,
      isWeak && make("span", "chip weak", i === blamed ? "weakest step" : "weak match"));
  });
  if (showPhoto && photo[2] && !showsWhole) cards.unshift(make("li", "", picture(photo, [])));
  return make("ol", "steps", ...cards);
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
  return [tally, make("p", "reason", row.reason), ...chosen, row.trace && steps(row.trace, photo, true), fold];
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
  return [make("h3", "", "Scene graph"), make("div", isCrowded ? "graph crowded" : "graph", figure, make("ul", "",
    ...objects.map(([mark, attributes], i) => item([i], name(i), probability(mark[5]), attributes.length > 0 && ` is ${attributes.join(", ")}`)),
    ...edges.map(([from, relation, to, value]) => item([from, to], name(from), ` ${relation} `, name(to), probability(value))),
    note && make("li", "quiet", note)))];
}

function reasoning(row, photo) {
  return [
    row.program && make("pre", "", row.program),
    row.expected_program && make("pre", "quiet", `expected ${row.expected_program}`),
    ...(row.queries ? programs(row, photo) : [steps(row.trace ?? [], photo, true, Boolean(row.program))]),
    row.unused_program && make("p", "quiet", `Not the reason for this answer: ${row.unused_program}`),
  ];
}

const remarks = row => [row.status !== "ok" && row.status, row.decided_by, row.credit && `credit ${row.credit}`,
  row.confidence && `confidence ${row.confidence}`].filter(Boolean);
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
