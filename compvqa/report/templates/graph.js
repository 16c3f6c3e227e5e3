// A scene graph: its boxes on the photo, beside a list of facts that light them up.

const CROWDED_OBJECTS = 12;

// Returns a heading and the graph, which is a `Graph` of photos.py.
function sceneGraph([objects, edges, note], photo) {
  const marks = objects.map(([mark]) => mark);
  const everyIndex = [...marks.keys()];
  const isCrowded = hasPixels(photo) && marks.length > CROWDED_OBJECTS;
  const options = { named: isCrowded ? [] : everyIndex, lines: 30, large: { named: everyIndex } };
  const figure = picture(photo, marks, options);
  const fact = factMaker(figure, lit => figure.replaceChildren(markedPhoto(photo, marks, { ...options, lit })));

  const nameOf = index => make("b", "", marks[index][0]);
  const objectFacts = objects.map(([mark, attributes], index) => {
    const description = attributes.length > 0 && ` is ${attributes.join(", ")}`;
    return fact([index], nameOf(index), probability(weightOf(mark)), description);
  });
  const edgeFacts = edges.map(([subject, relation, target, confidence]) =>
    fact([subject, target], nameOf(subject), ` ${relation} `, nameOf(target), probability(confidence)));
  const facts = make("ul", "", ...objectFacts, ...edgeFacts);

  const beside = make("div", "", scrollCue(facts), facts, note && make("p", "quiet", note));
  return [make("h3", "", "Scene graph"), make("div", isCrowded ? "graph crowded" : "graph", figure, beside)];
}

// Returns a maker of list items. Each has `light` called with its boxes' indices while it is pointed at or focused.
function factMaker(figure, light) {
  let focused = [];
  return (indices, ...content) => {
    const item = make("li", "", ...content);
    item.tabIndex = 0;
    item.onfocus = () => {
      focused = indices;
      light(focused);
    };
    item.onblur = event => {
      focused = [];
      // Drawing the figure anew while it is being pressed would lose the click.
      if (event.relatedTarget !== figure) light(focused);
    };
    item.onclick = () => item.focus();
    item.onpointerenter = () => light(indices);
    item.onpointerleave = () => light(focused);
    return item;
  };
}

// Returns a probability in small print, or nothing for a certainty.
function probability(value) {
  return value < 1 && make("small", "", ` ${value.toFixed(2)}`);
}

// Returns a hint that shows only while the list is too long for its place.
function scrollCue(facts) {
  const cue = make("p", "quiet cue", `Scroll this list for all ${facts.children.length} facts.`);
  const observer = new ResizeObserver(() => {
    cue.hidden = facts.scrollHeight <= facts.clientHeight + 1;
  });
  observer.observe(facts);
  return cue;
}
