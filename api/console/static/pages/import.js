// YAML import, which is always previewed, and export.
import { download, post } from '../api.js';
import { h, replace } from '../dom.js';
import { count, plural, sentence } from '../format.js';
import { badge, button, card, checkbox, differenceList, empty, heading, labelled, linkButton, notice, table } from '../widgets.js';

const mostRows = 500;
const example = `subscribers:
  - id: orders
    config:
      factory: {id: kafka}
      brokerConfig:
        brokerConnection: {urls: ["kafka://localhost:9092"]}
        subscribeTopic: {topics: [orders]}
      handler:
        http: {url: "http://localhost:9000/orders"}`;

export function importFile(page) {
  const text = h('textarea.code', { name: 'yaml', rows: 13, spellcheck: 'false', wrap: 'off', placeholder: example });
  const file = h('input', { type: 'file', accept: '.yaml,.yml,.json', onchange: read });
  const set = h('input', { name: 'set' });
  const prune = checkbox('prune', 'Prune', 'Delete the set’s objects that the file no longer holds.');
  const result = h('.stack', { 'aria-live': 'polite' });
  // A chosen file is sent as its bytes, so that the API judges its encoding.
  let chosen, edits = 0;

  function forgetPreview({ target } = {}) {
    if (target === text) [chosen, file.value] = [null, ''];
    edits++;
    replace(result, h('.card', empty('Nothing changes until you apply it', 'Preview lists what the file would create, update and delete.')));
  }

  async function read() {
    chosen = file.files[0] && new Blob([await file.files[0].arrayBuffer()]);
    text.value = await chosen?.text() ?? '';
    forgetPreview();
  }

  async function send(query) {
    const sent = edits;
    try {
      const report = await post('import', chosen ?? text.value, { set: set.value.trim(), prune: prune.control.checked, ...query });
      if (report.dryRun && sent !== edits) return;
      replace(result, changes(report, () => send({ restart: report.needsRestart })));
    } catch (failure) {
      replace(result, problems(failure, text));
    }
  }

  forgetPreview();
  page.show('Import',
    heading('Import YAML', button('Export all', () => download('export', {}, 'subscribers.yaml'))),
    h('.columns',
      h('.card.padded.stack', { oninput: forgetPreview },
        labelled('File', file), labelled('Or paste it', text),
        labelled('Set', set, 'Optional. Names the objects of this file, so that a later import can prune them.'), prune,
        h('.actions', button('Preview', () => send({ dryRun: true }), '.primary'))),
      result));
}

function changes({ dryRun, changes, unchanged, needsRestart, warnings = [] }, apply) {
  const cautions = warnings.slice(0, mostRows).map(({ subscriber, message }) => notice('warn', `${subscriber}: ${message}.`));
  if (!changes.length) return [...cautions, h('.card', empty('Nothing to change', `What is stored matches the file’s ${plural(unchanged, 'object')}.`))];
  const restarts = changes.filter(change => change.restart).length;
  const action = dryRun ? button(needsRestart ? 'Apply and restart' : 'Apply', apply, '.primary') : linkButton('#/', 'See subscribers');
  return [
    !dryRun && notice('good', 'The file is imported.'),
    ...cautions,
    dryRun && needsRestart && notice('warn', `This restarts or stops ${plural(restarts, 'started subscriber')}.`),
    card(`${plural(changes.length, 'change')}, ${count(unchanged)} unchanged`, action, table([
      { title: 'Action', cell: ({ action }) => badge(action) },
      { title: 'Object', kind: 'wide', cell: ({ kind, id, restart, differences = [] }) => [
        h('span.muted', kind), ' ', h('b', id), restart && h('span.tag', 'started'), differenceList(differences),
      ] },
    ], changes.slice(0, mostRows)), changes.length > mostRows && h('footer.hint', `And ${count(changes.length - mostRows)} more, which subfleet diff lists.`)),
  ];
}

function problems(failure, text) {
  if (!failure.problems.length) return notice('bad', sentence(failure.message));
  return card('Nothing was imported', null, table([
    { title: 'Line', kind: 'tight', cell: ({ line }) => line && button(`Line ${line}`, () => selectLine(text, line), '.link') },
    { title: 'Problem', kind: 'wide', cell: ({ path, cause }) => [h('code', path), h('p.problem', sentence(cause))] },
  ], failure.problems.slice(0, mostRows)));
}

function selectLine(text, line) {
  const lines = text.value.split('\n');
  const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  text.scrollTop = text.scrollHeight * (line - 4) / lines.length;
}
