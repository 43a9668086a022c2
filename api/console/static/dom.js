// The only place where elements are made. Strings become text nodes, never markup.

// h('a.button', {href}, 'Edit'). Children may be nested lists; null and false are left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag || 'div');
  if (classes.length) element.className = classes.join(' ');
  return fill(element, rest);
}

export function svg(tag, ...rest) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), rest);
}

function fill(element, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.handlers = [];
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith('on')) {
      element[name] = value;
      element.handlers.push(name);
    } else {
      element.setAttribute(name, value === true ? '' : value);
    }
  }
  element.append(...nodes(rest));
  return element;
}

function nodes(children) {
  return children.flat(Infinity).filter(child => child != null && child !== false && child !== '')
    .map(child => child instanceof Node ? child : document.createTextNode(child));
}

export function replace(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

// update is replace for what is drawn again and again. It keeps the nodes that
// are alike, and with them the focus, the selection and a click under way.
export function update(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, i) => {
    const present = parent.childNodes[i];
    if (!present) parent.append(next);
    else if (present.nodeName !== next.nodeName || present.dataset?.key !== next.dataset?.key) present.replaceWith(next);
    else if (present instanceof Element) patch(present, next);
    else if (present.data !== next.data) present.data = next.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(present, next) {
  for (const { name } of [...present.attributes]) {
    const setByUse = ['open', 'aria-busy', 'data-text'].includes(name);
    if (!next.hasAttribute(name) && !setByUse) present.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  // Once a box has been clicked, its attribute no longer sets it.
  if (present.type === 'checkbox') present.checked = next.checked;
  for (const name of [...present.handlers, ...next.handlers]) present[name] = next[name];
  present.handlers = next.handlers;
  update(present, [...next.childNodes]);
}
