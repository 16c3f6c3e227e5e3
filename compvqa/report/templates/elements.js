// The page's data, and the makers of its elements.
// Questions, answers and code reach the page only as text nodes, so none of them can become markup.

const data = JSON.parse(document.getElementById("data").textContent);

// In a notebook's frame the page has no address or history of its own.
const isFramed = location.protocol === "about:";

// Returns an HTML element. A child that is missing, false or empty is left out, so `condition && child` can be given.
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(child => child || child === 0));
  return node;
}

// Returns an SVG element.
function draw(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
