// YAML import, which is always previewed, and export.
import { download, post } from '../api.js';
import { h, replace } from '../dom.js';
import { count, plural, sentence } from '../format.js';
import { isAdmin } from '../session.js';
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
  const file = h('input', { type: 'file', accept: '.yaml,.yml,.json', multiple: true, onchange: read });
  const set = h('input', { name: 'set' });
  const prune = checkbox('prune', 'Prune', 'Delete the set’s objects that the file no longer holds.');
  const takeOver = checkbox('takeOver', 'Take over', 'Allow changes to the objects of other sets.');
  const variables = h('textarea.code', { name: 'variables', rows: 2, spellcheck: 'false', wrap: 'off', placeholder: 'NAME=VALUE' });
  const result = h('.stack', { 'aria-live': 'polite' });
  // Chosen files are sent as their bytes, so that the API judges their encoding.
  let chosen, edits = 0;

  function forgetPreview({ target } = {}) {
    if (target === text) [chosen, file.value] = [null, ''];
    edits++;
    replace(result, h('.card', empty('Nothing changes until you apply it', 'Preview lists what the file would create, update and delete.')));
  }

  async function read() {
    const files = [...file.files];
    chosen = files.length ? await Promise.all(files.map(async one => ({ name: files.length > 1 ? one.name : '', content: await base64(one) }))) : null;
    text.value = files.length === 1 ? await files[0].text() : '';
    forgetPreview();
  }

  async function send(query) {
    const sent = edits;
    try {
      const bundle = { files: chosen ?? [{ content: await base64(new Blob([text.value])) }], variables: readVariables(variables.value) };
      const report = await post('import/files', bundle, { set: set.value.trim(), prune: prune.control.checked, takeOver: takeOver.control.checked, ...query });
      if (report.dryRun && sent !== edits) return;
      replace(result, changes(report, () => send({ restart: report.needsRestart, plan: report.plan })));
    } catch (failure) {
      replace(result, problems(failure, text));
    }
  }

  forgetPreview();
  page.show('Import',
    heading('Import YAML', isAdmin() && button('Export all', () => download('export', {}, 'subscribers.yaml'))),
    h('.columns',
      h('.card.padded.stack', { oninput: forgetPreview },
        labelled('Files', file), labelled('Or paste one', text),
        labelled('Variables', variables, 'Optional. One a line; each fills ${NAME} inside values.'),
        labelled('Set', set, 'Optional. Names the objects of this file, so that a later import can prune them.'), prune, takeOver,
        h('.actions', button('Preview', () => send({ dryRun: true }), '.primary'))),
      result));
}

function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(',')[1] ?? '');
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

function readVariables(text) {
  return Object.fromEntries(text.split('\n').filter(line => line.trim()).map(line => {
    const [, name, value] = line.match(/^\s*(\w+)=(.*)$/) ?? [];
    if (!name) throw new Error('each line of the variables must be NAME=VALUE');
    return [name, value];
  }));
}

function changes({ dryRun, changes, unchanged, needsRestart, warnings = [] }, apply) {
  const cautions = warnings.slice(0, mostRows).map(({ subscriber, message }) => notice('warn', `${subscriber}: ${message}.`));
  if (!changes.length) return [...cautions, h('.card', empty('Nothing to change', `What is stored matches the file’s ${plural(unchanged, 'object')}.`))];
  const restarts = changes.filter(change => change.restart).length;
  const action = dryRun ? isAdmin() && button(needsRestart ? 'Apply and restart' : 'Apply', apply, '.primary') : linkButton('#/', 'See subscribers');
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
  if (!failure.problems?.length) return notice('bad', sentence(failure.message));
  return card('Nothing was imported', null, table([
    { title: 'Line', kind: 'tight', cell: ({ file, line }) => file ? `${file}, line ${line ?? 1}` : line && button(`Line ${line}`, () => selectLine(text, line), '.link') },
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
