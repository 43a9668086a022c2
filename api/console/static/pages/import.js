// YAML import, which is always previewed, and export.
import { download, post } from '../api.js';
import { h, replace } from '../dom.js';
import { dropDraft, keepDraft, readDraft, restoredNotice } from '../drafts.js';
import { cautionList, cautionsOf, changeList, dropsQueues, mostRows } from '../editor/changes.js';
import { count, plural, sentence } from '../format.js';
import { loading } from '../page.js';
import { isAdmin } from '../session.js';
import { attempt, button, card, checkbox, empty, heading, labelled, linkButton, notice, table } from '../widgets.js';
import { discardMoreBox } from './consent.js';

const example = `subscribers:
  - id: orders
    config:
      factory: {id: kafka}
      brokerConfig:
        brokerConnection: {urls: ["kafka://localhost:9092"]}
        subscribeTopic: {topics: [orders]}
      handler:
        http: {url: "http://localhost:9000/orders"}`;

const draftName = 'an import';

export function importFile(page) {
  const text = h('textarea.code', { name: 'yaml', rows: 13, spellcheck: 'false', wrap: 'off', placeholder: example });
  const picker = h('input', { type: 'file', accept: '.yaml,.yml,.json', multiple: true, onchange: () => attempt(picker, read) });
  const names = h('span.hint');
  const set = h('input', { name: 'set' });
  const prune = checkbox('prune', 'Prune', 'Delete the set’s objects that the file no longer holds.');
  const takeOver = checkbox('takeOver', 'Take over', 'Allow changes to the objects of other sets.');
  const variables = h('textarea.code', { name: 'variables', rows: 2, spellcheck: 'false', wrap: 'off', placeholder: 'NAME=VALUE' });
  const result = h('.stack', { 'aria-live': 'polite' });
  const kept = readDraft(draftName);
  // Chosen files are sent as their bytes, so that the API judges their encoding.
  let files = kept?.files, edits = 0;
  // A preview that an edit or the end of an import has overtaken is not shown.
  let awaitedPreview;
  if (kept) [text.value, variables.value, set.value, prune.control.checked, takeOver.control.checked] = kept.values;

  function changed({ target } = {}) {
    if (target === text) files = null;
    edits++;
    awaitedPreview = null;
    names.textContent = files ? `Read from ${files.map(({ name }) => name).join(', ')}. Choose again after a change on disk.` : '';
    replace(result, h('.card', empty('Nothing changes until you apply it', 'Preview lists what the file would create, update and delete.')));
    const values = [text.value, variables.value, set.value, prune.control.checked, takeOver.control.checked];
    if (files || text.value || variables.value) keepDraft(draftName, { files, values });
    else dropDraft(draftName);
  }

  async function read() {
    const chosen = [...picker.files];
    // A browser reports no change when the files that it holds are chosen again.
    picker.value = '';
    if (!chosen.length) return;
    files = await Promise.all(chosen.map(async one => ({ name: one.name, content: await base64(one) })));
    text.value = chosen.length === 1 ? await chosen[0].text() : '';
    changed();
  }

  async function preview(why) {
    const asked = awaitedPreview = Symbol();
    // The Apply of an earlier preview must not be pressed while this one is under way.
    replace(result, h('.card', loading()));
    try {
      // The problems of a single file have no name, and lead to its lines in the text.
      const sent = files?.length > 1 ? files : [{ content: files?.[0].content ?? await base64(new Blob([text.value])) }];
      const bundle = { files: sent, variables: readVariables(variables.value) };
      const options = { set: set.value.trim(), prune: prune.control.checked, takeOver: takeOver.control.checked };
      const report = await post('import/files', bundle, { ...options, dryRun: true });
      const more = why && dropsQueues(report) && discardMoreBox();
      const applyShown = () => apply(bundle, { ...options, restart: report.needsRestart, plan: report.plan, discardMore: more && more.control.checked });
      if (asked === awaitedPreview) replace(result, why, more, changes(report, applyShown));
    } catch (failure) {
      if (asked === awaitedPreview) replace(result, why, problems(failure, text));
    }
  }

  async function apply(bundle, options) {
    const asked = edits;
    try {
      replace(result, changes(await post('import/files', bundle, options).finally(() => { awaitedPreview = null; })));
      if (asked === edits) dropDraft(draftName);
    } catch (failure) {
      if (failure.status !== 412) return replace(result, problems(failure, text));
      await preview(notice('bad', 'Nothing was imported, since the fleet changed after the preview. This is what the file would do now.'));
    }
  }

  changed();
  page.show('Import',
    heading('Import YAML', isAdmin() && button('Export all', () => download('export', {}, 'subscribers.yaml'))),
    kept && restoredNotice(draftName, () => importFile(page)),
    h('.columns',
      h('.card.padded.stack', { oninput: changed },
        labelled('Files', [picker, names]), labelled('Or paste one', text),
        labelled('Variables', variables, 'Optional. One a line; each fills ${NAME} inside values.'),
        labelled('Set', set, 'Optional. Names the objects of this file, so that a later import can prune them.'), prune, takeOver,
        h('.actions', button('Preview', () => preview(), '.primary'))),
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

function changes(report, apply) {
  const { dryRun, changes, unchanged, needsRestart, warnings, secretsUncompared } = report;
  const cautions = [
    cautionList(cautionsOf(dryRun ? report : { changes: [], warnings })),
    secretsUncompared && notice('idle', 'Secrets, the paths of URLs and private expressions were not compared, since your role may not read them.'),
  ];
  if (!changes.length) return [cautions, h('.card', empty('Nothing to change', `What is stored matches the file’s ${plural(unchanged, 'object')}.`))];
  const action = dryRun ? isAdmin() && button(needsRestart ? 'Apply and restart' : 'Apply', apply, '.primary') : linkButton('#/', 'See subscribers');
  return [
    !dryRun && notice('good', 'The file is imported.'),
    cautions,
    card(`${plural(changes.length, 'change')}, ${count(unchanged)} unchanged`, action, changeList(report)),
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
