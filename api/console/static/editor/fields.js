// The control for one setting, by its kind.
import { h } from '../dom.js';
import { isNumber, isObject, parse, pretty } from '../json.js';
import { mask } from './secrets.js';

const jsonNumber = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const isText = value => typeof value === 'string';
const isLine = value => isText(value) && /^[^\r\n]+$/.test(value);
const isFile = value => isObject(value) && isText(value.secret);
// An input would drop the line breaks of SQL and of PEM.
const takesLines = path => ['statement', 'body', 'filter'].includes(path.at(-1)) || path.at(-2) === 'tls' && /^(ca|cert|key)/.test(path.at(-1));
// A space at the end of a URL comes from pasting, and cannot be seen.
const readers = { text: text => text, url: text => text.trim() };

// control returns an element that shows value and calls change with the new
// one, which is undefined for a field that was emptied.
export function control(field, path, value, placeholder, change) {
  const attributes = { id: `field-${path.join('.')}`, placeholder, spellcheck: 'false', autocomplete: 'off', 'aria-describedby': `about-${path.join('.')}` };
  const fits = test => value == null || test(value);
  const input = (text, read, lines) => {
    const element = h(lines ? 'textarea' : 'input', {
      ...attributes, rows: lines && 1, onbeforeinput: replaceMask,
      oninput: () => change(element.value === '' ? undefined : read(element.value)),
    });
    element.value = text ?? '';
    return element;
  };
  // The enum of a list or map is that of its items.
  const choices = field.kind === 'bool' ? [true, false] : !field.item && field.enum;
  const lines = takesLines(path) || isText(value) && value.includes('\n');

  if (choices && fits(value => choices.includes(value))) {
    return h('select', { ...attributes, placeholder: null, onchange: ({ target }) => change(choices[target.selectedIndex - 1]) },
      h('option', { value: '' }, placeholder || 'not set'),
      choices.map(choice => h('option', { selected: choice === value }, String(choice))));
  }
  if ((field.kind === 'number' || field.kind === 'size') && fits(value => isNumber(value) || isText(value))) {
    return input(isNumber(value) ? JSON.stringify(value) : value, text => jsonNumber.test(text.trim()) ? parse(text) : text);
  }
  if ((field.kind === 'secret' || field.fromFile) && fits(value => isText(value) || isFile(value))) return secret(field, value, lines, input, change);
  if (Object.hasOwn(readers, field.kind) && fits(isText)) return input(value, readers[field.kind], lines);
  // An empty list can differ from none, as forwardHeaders does, so it is shown as JSON.
  if (field.kind === 'list' && Object.hasOwn(readers, field.item.kind) && fits(value => Array.isArray(value) && value.length > 0 && value.every(isLine))) {
    return input(value?.join('\n'), text => text.split('\n').map(readers[field.item.kind]).filter(Boolean), true);
  }
  attributes.placeholder ||= { list: 'JSON, such as [ ]', map: 'JSON, such as {"name": "value"}' }[field.kind] ?? 'JSON';
  const area = input(value == null ? '' : pretty(value), readJSON, true);
  area.classList.add('code');
  return area;
}

// A mask stands for a whole secret, also inside a URL or JSON, so an edit that
// touches one replaces all of it.
function replaceMask(event) {
  const { target, inputType } = event;
  const { value, selectionStart: from, selectionEnd: to } = target;
  if (inputType.startsWith('history') || inputType === 'insertLineBreak') return;
  const start = value.indexOf(mask, from - mask.length);
  if (start < 0 || start > to || target.type === 'password' && value !== mask) return;
  target.setRangeText('', Math.min(from, start), Math.max(to, start + mask.length), 'start');
  if (!inputType.startsWith('delete')) return;
  event.preventDefault();
  target.dispatchEvent(new Event('input', { bubbles: true }));
}

// What is not JSON stays text, and the API says at the field what it expected.
function readJSON(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

function secret(field, value, lines, input, change) {
  const source = h('select', { 'aria-label': `Where ${field.name} comes from` },
    h('option', 'Value'), h('option', { selected: isFile(value) }, 'Secret file'));
  const text = input(isFile(value) ? value.secret : value, text => source.selectedIndex ? { secret: text } : text, lines);
  const conceal = () => lines || text.setAttribute('type', source.selectedIndex || field.fromFile ? 'text' : 'password');
  // A browser must not fill in the password of whoever is signed in.
  text.autocomplete = 'new-password';
  // Each source keeps its own text, so that a look at the other loses nothing.
  let other = '';
  source.onchange = () => {
    [text.value, other] = [other, text.value];
    conceal();
    text.oninput();
  };
  conceal();
  return field.noFile ? text : h('.joined', text, source);
}
