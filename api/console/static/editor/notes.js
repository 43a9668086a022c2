// What is said beside the form's fields: their problems, and their effect on the samples.
import { replace } from '../dom.js';
import { sentence } from '../format.js';

// fieldAt finds the field of a path, or the nearest one around it.
function fieldAt(form, path) {
  return [...form.querySelectorAll('[data-path]')]
    .filter(({ dataset }) => `${path}.`.startsWith(`${dataset.path}.`) || path.startsWith(`${dataset.path}[`))
    .sort((a, b) => b.dataset.path.length - a.dataset.path.length)[0];
}

const noteOf = (field, selector) => field.lastChild.querySelector(selector);

export function clearProblems(within) {
  for (const note of within.querySelectorAll('.field .problem')) replace(note);
  for (const input of within.querySelectorAll('[aria-invalid]')) input.removeAttribute('aria-invalid');
}

// showProblems puts each problem at its field, and returns those that have none.
export function showProblems(form, problems) {
  clearProblems(form);
  return problems.filter(({ path = '', cause }) => {
    const field = fieldAt(form, path);
    if (!field) return true;
    const inside = path.slice(field.dataset.path.length).replace(/^\./, '').replace(/^\[(\d+)\]\.?/, (_, i) => `Item ${Number(i) + 1} `).trim();
    noteOf(field, '.problem').append(inside ? `${inside}: ${cause}\n` : `${sentence(cause)}\n`);
    field.querySelector('input, textarea, select').setAttribute('aria-invalid', 'true');
    field.closest('details')?.setAttribute('open', '');
    return false;
  });
}

// showEffects takes a list of {path, tone, text}.
export function showEffects(form, effects) {
  for (const note of form.querySelectorAll('.effect')) {
    replace(note);
    note.className = 'effect';
  }
  for (const { path, tone, text } of effects) {
    const field = fieldAt(form, path);
    if (!field) continue;
    noteOf(field, '.effect').append(`${text}\n`);
    noteOf(field, '.effect').className = `effect ${tone}`;
    if (tone === 'bad') field.closest('details')?.setAttribute('open', '');
  }
}
