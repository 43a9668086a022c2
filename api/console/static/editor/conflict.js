// What happens when someone else has saved first.
import { h } from '../dom.js';
import { differences } from '../json.js';
import { ask, differenceList } from '../widgets.js';
import { merge, mergeLists } from './merge.js';
import { isSecretAt, mask } from './secrets.js';

// reconcile shows both edits of base. It returns a document that has both, or
// undefined if the user declines.
export async function reconcile(id, shape, base, mine, theirs) {
  const shown = (path, value) => value != null && !value.secret && isSecretAt(shape, path) ? mask : value;
  const clashes = [];
  merge(base, mine, theirs, clash => { clashes.push(clash); });
  let merged;
  await ask({
    title: `Someone else changed ${id}`, verb: 'Keep both',
    text: 'Nothing was saved. Keep both puts their changes and yours into the editor, for you to check and save.',
    fields: [
      side('Their changes', differences(base, theirs), 'None that a read shows. They may have changed a secret, which stays unless you changed it too.'),
      side('Your changes', differences(base, mine).map(change => ({ ...change, after: shown(change.path.split('.'), change.after) })), 'None.'),
      clashes.map((clash, i) => choice(clash, i, shown)),
    ],
    run(chosen) {
      let i = 0;
      merged = merge(base, mine, theirs, clash => optionsOf(clash)[chosen[`clash-${i++}`]]);
    },
  });
  return merged;
}

const side = (title, changes, none) => h('section', h('h3', title), changes.length ? differenceList(changes) : h('p.muted', none));

function optionsOf({ base, mine, theirs }) {
  return { Yours: mine, Theirs: theirs, ...Array.isArray(mine) && Array.isArray(theirs) && { Both: mergeLists(base, mine, theirs) } };
}

function choice(clash, i, shown) {
  return h('fieldset.clash', h('legend', 'You both changed ', h('code', clash.path.join('.'))),
    Object.entries(optionsOf(clash)).map(([name, value]) => h('label.check',
      h('input', { type: 'radio', name: `clash-${i}`, value: name, required: true }),
      h('span', name, h('code.hint', JSON.stringify(shown(clash.path, value)) ?? 'not set')))));
}
