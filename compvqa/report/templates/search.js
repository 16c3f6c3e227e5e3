// The search. Whatever the page shows of a question can be pasted into it.

// Returns the rows that match, by the strictest reading that any does. Those with the text as it was typed come first.
function search(rows, text) {
  const phrase = normalized(text).trim();
  const typed = wordsOf(phrase);
  if (!typed.length) return rows;
  const named = rowsNamedBy(phrase, rows);
  if (named.length) return named;

  const bare = typed.map(withoutPunctuation);
  const exactIn = typed.length > 1 ? wholeText : mainText;
  const isExact = row => exactIn(row).includes(phrase);
  for (const [words, textOf] of [[typed, mainText], [bare, mainText], [bare, wholeText]]) {
    const found = rows.filter(row => isExact(row) || words.every(word => textOf(row).includes(word)));
    if (found.length) return [...found.filter(isExact), ...found.filter(row => !isExact(row))];
  }
  return [];
}

// Returns the row that a phrase such as "question 12, image 7" names, as a list that may be empty.
function rowsNamedBy(phrase, rows) {
  const id = phrase.match(/^question (.+?),?( image .*)?$/)?.[1];
  return id ? rows.filter(row => normalized(row.id) === id) : [];
}

// Returns a text in lower case, with one kind each of quote, arrow and space.
function normalized(text) {
  return text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[‘’ʼ]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/->/g, "→")
    .replace(/\s+/g, " ");
}

// Splits a phrase into words. One that the page sets before a value stays with it, as in "expected red".
function wordsOf(phrase) {
  const withoutSigns = phrase.replace(/[·✓✗▸▾]/g, " ").replace(/\s+/g, " ");
  return withoutSigns.match(/expected \S+|confidence \d\S*|\S+/g) ?? [];
}

// Strips the punctuation around a word. A word that is nothing else stays, but for an arrow.
function withoutPunctuation(word) {
  return word.replace(/^[^\p{L}\p{N}]+|[^\p{L}\p{N}]+$/gu, "") || word.replace("→", "");
}

// Returns a function that gives a row's `texts` as one normalized string, which it makes only once.
function searchable(texts) {
  const known = new Map();
  return row => {
    if (!known.has(row)) known.set(row, normalized(texts(row).filter(Boolean).join(" ")));
    return known.get(row);
  };
}

const mainText = searchable(row => [...mainTexts(row), ...labelledTexts(row)]);
const wholeText = searchable(row => [mainText(row), ...otherTexts(row)]);

function stepTexts(trace = []) {
  return trace.flatMap(([action, result, , ...worded]) => [action, result, ...worded]);
}

// Returns what a question is about, and how it was answered.
function mainTexts(row) {
  const { queries = [], programs = [], rephrasings = [], sides = [] } = row;
  return [
    row.id, row.image, row.question, row.answer, row.expected, row.run, row.program, row.unused_program,
    ...remarks(row),
    row.cause,
    ...stepTexts(row.trace),
    ...stepTexts(row.set_aside),
    ...queries.map(([query]) => query),
    ...programs.flatMap(([code, answer, error, trace]) => [code, answer, error, ...stepTexts(trace)]),
    ...rephrasings,
    ...sides.flatMap(mainTexts),
  ];
}

// Returns the values that the page shows after a label, each with its label.
function labelledTexts(row) {
  const expected = [row.expected, row.expected_program].filter(Boolean);
  return [...expected.map(text => `expected ${text}`), `question ${row.id}`, `image ${row.image}`];
}

// Returns the rest of what a question shows. Nearly all have the common words of this, so it is searched last.
function otherTexts(row) {
  const { weighed = [], votes = [], sides = [] } = row;
  const [objects, edges, note] = data.scenes[row.image] ?? [[], []];
  return [
    row.shares,
    row.reason,
    row.cause && "Cause of the error",
    (row.set_aside || row.unused_program) && `${NOT_THE_REASON}:`,
    ...weighed.flat(),
    ...votes.map(([text]) => text),
    ...sides.flatMap(otherTexts),
    note,
    ...objects.map(([mark, attributes]) => `${mark[0]} ${weightOf(mark).toFixed(2)} is ${attributes.join(" ")}`),
    ...edges.map(([, relation, , confidence]) => `${relation} ${confidence.toFixed(2)}`),
  ];
}
