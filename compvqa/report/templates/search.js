// The search. Whatever the page shows of a question can be pasted into it.
const plain = text => text.normalize("NFKC").toLowerCase().replace(/[‘’ʼ]/g, "'").replace(/[“”]/g, '"')
  .replace(/->/g, "→").replace(/\s+/g, " ");
const stepTexts = trace => (trace ?? []).flatMap(([action, result, , ...worded]) => [action, result, ...worded]);

// What a question is about, and how it was answered.
function mainTexts(row) {
  return [row.id, row.image, row.question, row.answer, row.expected, row.run, row.program, row.unused_program,
    ...remarks(row), row.cause, ...stepTexts(row.trace), ...stepTexts(row.set_aside), ...(row.queries ?? []).map(([query]) => query),
    ...(row.programs ?? []).flatMap(([code, answer, error, trace]) => [code, answer, error, ...stepTexts(trace)]),
    ...(row.rephrasings ?? []), ...(row.sides ?? []).flatMap(mainTexts)];
}

// The rest of what it shows. Nearly every question has the common words of this, so it is searched last.
function otherTexts(row) {
  const [objects, edges, note] = data.scenes[row.image] ?? [[], []];
  return [row.shares, row.reason, row.cause && "Cause of the error", (row.set_aside || row.unused_program) && `${NOT_THE_REASON}:`,
    ...(row.weighed ?? []).flat(), ...(row.votes ?? []).map(([text]) => text), ...(row.sides ?? []).flatMap(otherTexts), note,
    ...objects.map(([mark, attributes]) => `${mark[0]} ${mark[5].toFixed(2)} is ${attributes.join(" ")}`),
    ...edges.map(([, relation, , value]) => `${relation} ${value.toFixed(2)}`)];
}

const joined = texts => plain(texts.filter(Boolean).join(" "));
const main = row => row.main ??= joined([...mainTexts(row), ...[row.expected, row.expected_program].map(text => text && `expected ${text}`),
  `question ${row.id}`, `image ${row.image}`]);
const everything = row => row.everything ??= `${main(row)} ${joined(otherTexts(row))}`;

// Words may come in any order. Those that the page sets before a value stay with it, as in "expected red".
const wordsOf = text => text.replace(/[·✓✗▸▾]/g, " ").replace(/\s+/g, " ").match(/expected \S+|confidence \d\S*|\S+/g) ?? [];
const withoutPunctuation = word => word.replace(/^[^\p{L}\p{N}]+|[^\p{L}\p{N}]+$/gu, "") || word.replace("→", "");

// Returns the rows that match, by the strictest reading that any does. Those with the text as it was typed come first.
function search(rows, text) {
  const phrase = plain(text).trim(), typed = wordsOf(phrase), bare = typed.map(withoutPunctuation);
  if (!typed.length) return rows;
  const id = phrase.match(/^question (.+?),?( image .*)?$/)?.[1], named = id ? rows.filter(row => plain(row.id) === id) : [];
  if (named.length) return named;
  const isExact = row => (typed.length > 1 ? everything : main)(row).includes(phrase);
  for (const [words, textOf] of [[typed, main], [bare, main], [bare, everything]]) {
    const found = rows.filter(row => isExact(row) || words.every(word => textOf(row).includes(word)));
    if (found.length) return [...found.filter(isExact), ...found.filter(row => !isExact(row))];
  }
  return [];
}
