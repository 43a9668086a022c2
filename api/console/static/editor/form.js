// The editor's form, drawn from the settings that brokers and handlers declare.
import { h, replace } from '../dom.js';
import { sentence } from '../format.js';
import { isObject, valueAt } from '../json.js';
import { checkbox, notice } from '../widgets.js';
import { brokerOf } from './draft.js';
import { control } from './fields.js';
import { brokerTemplates, decoderTemplate, deliveryTemplate, handlerTemplates } from './templates.js';

const identity = {
  // A subscriber with no id at all would get a random one.
  id: { name: 'id', kind: 'text', required: true, empty: '', doc: 'Its name: letters, digits and _ . : @ + ~ = -. It cannot be changed later.' },
  replicas: { name: 'replicas', kind: 'number', default: '1', doc: 'Consumers that share its messages, spread over the workers.' },
  startOnCreation: { name: 'startOnCreation', kind: 'bool', default: 'true', doc: 'Whether it starts as soon as it is created.' },
};

export function form(draft, settings, isNew) {
  const element = h('form.stack', { onsubmit: event => event.preventDefault() });
  const at = (...names) => [...draft.root, ...names];

  function redraw() {
    const focused = document.activeElement?.id;
    const unfolded = [...element.querySelectorAll('details[open]')].map(details => details.id);
    replace(element, unshown(), general(), broker(), handler(),
      section('delivery', 'Delivery', null, settings.delivery, at('delivery'), deliveryTemplate),
      section('decoder', 'Decoder', null, settings.decoder, at('decoder'), decoderTemplate),
      section('keyDecoder', 'Key decoder', null, settings.decoder, at('keyDecoder'), decoderTemplate));
    for (const id of unfolded) document.getElementById(id)?.setAttribute('open', '');
    document.getElementById(focused)?.focus({ preventScroll: true });
  }

  const frame = (path, label, input, doc, kind = '') => h(`.field${kind}`, { 'data-path': path.join('.') },
    label && h('label.name', { for: `field-${path.join('.')}` }, label), input,
    h('div', { id: `about-${path.join('.')}` }, h('p.problem'), doc && h('p.hint', doc)));

  function leaf(field, path, label, example) {
    const inherited = draft.inherited(path);
    const shown = inherited && [inherited.value].flat().map(value => typeof value === 'string' ? value : JSON.stringify(value)).join(', ');
    const placeholder = inherited ? `${shown} (from ${inherited.from})` : field.default ? `${field.default} (default)` : example && `such as ${example}`;
    const input = control(field, path, draft.get(path), placeholder, value => draft.set(path, value ?? field.empty));
    const doc = field.kind === 'list' && !input.classList.contains('code') ? `${field.doc} One a line.` : field.doc;
    return frame(path, [label, field.required && draft.isSubscriber && !inherited && h('span.required', 'required')], input, doc);
  }

  // A block, such as tls or batch, is on or off as a whole.
  function block(field, path, label) {
    draft.meaningful.add(path.join('.'));
    const inherited = draft.inherited(path);
    const onchange = ({ target }) => { draft.set(path, target.checked ? {} : undefined); redraw(); };
    const isOn = Boolean(inherited) || draft.get(path) != null;
    return frame(path, null, [
      checkbox(null, label, inherited ? `From ${inherited.from}.` : field.doc, { id: `field-${path.join('.')}`, checked: isOn, disabled: Boolean(inherited), onchange }),
      isOn && h('.fields', entries(field, path, {}).map(entry => entry.element)),
    ], null, isOn ? '.block.on' : '.block');
  }

  // entries flattens an object's settings, and tells which of them most people need.
  function entries(object, base, template, names = []) {
    return (object.fields ?? []).flatMap(field => {
      const relative = [...names, field.name];
      const path = [...base, ...relative];
      if (field.kind === 'object' && !field.optional) return entries(field, base, template, relative);
      const label = relative.join('.').replace(/^(brokerConnection|subscribeTopic)\./, '');
      const example = template[relative.join('.')];
      return {
        element: field.kind === 'object' ? block(field, path, label) : leaf(field, path, label, example),
        usual: example !== undefined || field.required || valueAt(opened, path) != null,
      };
    });
  }

  function section(name, title, chooser, object, base, template = {}) {
    const all = object ? entries(object, base, template) : [];
    const pick = usual => all.filter(entry => Boolean(entry.usual) === usual).map(entry => entry.element);
    return h('section.card.padded.stack', { id: `section-${name}` }, h('h2', title),
      (chooser || pick(true).length > 0) && h('.fields', chooser, pick(true)),
      pick(false).length > 0 && h('details', { id: `more-${name}` }, h('summary', `${pick(false).length} more settings`), h('.fields', pick(false))));
  }

  function chooser(path, label, choices, chosen, inherited, choose) {
    const onchange = ({ target }) => { choose(target.value || undefined); redraw(); };
    return frame(path, label, h('select', { id: `field-${path.join('.')}`, onchange },
      h('option', { value: '' }, inherited ? `${inherited.value.title} (from ${inherited.from})` : draft.isSubscriber ? 'Choose…' : 'Not set here'),
      choices.map(({ id, title }) => h('option', { value: id, selected: id === chosen?.id }, title))));
  }

  // AMBSS's spellings are among these.
  function unshown() {
    const shown = ['id', '$ref', 'factory', 'brokerConfig', 'handler', 'delivery', 'decoder', 'keyDecoder'];
    const names = Object.keys(draft.get(at()) ?? {}).filter(name => !shown.includes(name));
    return names.length > 0 && notice('info', `The JSON view also has ${names.join(', ')}. The form leaves that as it is.`);
  }

  function general() {
    const id = leaf(identity.id, ['id'], 'id', 'orders');
    id.querySelector('input').readOnly = !isNew;
    return h('section.card.padded', h('.fields', id, draft.isSubscriber && [
      references(), leaf(identity.replicas, ['replicas'], 'replicas'), isNew && leaf(identity.startOnCreation, ['startOnCreation'], 'startOnCreation'),
    ]));
  }

  function references() {
    const change = ids => { draft.references = ids; redraw(); };
    const others = [...draft.configurations.keys()].filter(id => !draft.references.includes(id));
    return frame(at('$ref'), 'Configurations', h('.actions',
      draft.references.map(id => h('button', {
        type: 'button', 'aria-label': `Remove ${id}`, onclick: () => change(draft.references.filter(other => other !== id)),
      }, id, ' ×')),
      h('select.add', { id: 'field-config.$ref', disabled: !others.length, onchange: ({ target }) => change([...draft.references, target.value]) },
        h('option', others.length ? 'Add…' : 'None to add'), others.map(id => h('option', { value: id }, id)))),
    'Shared settings, merged from left to right. What you give here wins.');
  }

  function broker() {
    const own = brokerOf(settings, draft.get(at()));
    const inherited = draft.inheritedBy(configuration => brokerOf(settings, configuration));
    const chosen = own ?? inherited?.value;
    const choose = id => {
      if (chosen?.id !== (id ?? inherited?.value.id)) draft.set(at('brokerConfig'), undefined);
      draft.set(at('factory', 'id'), id);
    };
    return section('broker', 'Broker', chooser(at('factory', 'id'), 'Kind', settings.brokers, own, inherited, choose),
      chosen?.settings, at('brokerConfig'), brokerTemplates[chosen?.id]);
  }

  function handler() {
    const kindOf = config => settings.handlers.find(({ id }) => isObject(valueAt(config, ['handler', id])));
    const own = kindOf(draft.get(at()));
    const inherited = draft.inheritedBy(kindOf);
    const chosen = own ?? inherited?.value;
    if (own) draft.meaningful.add(at('handler', own.id).join('.'));
    const choose = id => draft.set(at('handler'), id && { [id]: {} });
    return section('handler', 'Handler', chooser(at('handler'), 'Kind', settings.handlers, own, inherited, choose),
      chosen?.id === 'publish' ? publishing(chosen.settings) : chosen?.settings, at('handler', chosen?.id), handlerTemplates[chosen?.id]);
  }

  // The publish handler's connection has the settings of the broker that it names.
  function publishing({ fields }) {
    const path = at('handler', 'publish', 'factory', 'id');
    const targets = settings.brokers.filter(({ target }) => target);
    const target = targets.find(({ id }) => id === (draft.get(path) ?? draft.inherited(path)?.value))?.target;
    return { fields: fields.map(field => ({
      factory: { ...field, fields: [{ ...field.fields?.[0], enum: targets.map(({ id }) => id) }] },
      brokerConnection: { ...field, ...target },
    })[field.name] ?? field) };
  }

  element.onchange = ({ target }) => { if (target.id.endsWith('publish.factory.id')) redraw(); };
  // What was set when the form was opened stays in view, and nothing jumps as it is filled in.
  const opened = JSON.parse(JSON.stringify(draft.document));
  redraw();
  return element;
}

// showProblems puts each problem at its field, or at the nearest one around it,
// and returns those that have none.
export function showProblems(element, problems) {
  const fields = new Map([...element.querySelectorAll('[data-path]')].map(field => [field.dataset.path, field]));
  for (const note of element.querySelectorAll('.problem')) replace(note);
  for (const input of element.querySelectorAll('[aria-invalid]')) input.removeAttribute('aria-invalid');
  return problems.filter(({ path, cause }) => {
    const nearest = [...fields.keys()].filter(known => `${path}.`.startsWith(`${known}.`) || path.startsWith(`${known}[`)).sort().at(-1);
    if (!nearest) return true;
    const field = fields.get(nearest);
    const inside = path.slice(nearest.length).replace(/^\./, '').replace(/^\[(\d+)\]\.?/, (_, i) => `Item ${Number(i) + 1} `).trim();
    field.lastChild.firstChild.append(inside ? `${inside}: ${cause}\n` : `${sentence(cause)}\n`);
    field.querySelector('input, textarea, select').setAttribute('aria-invalid', 'true');
    field.closest('details')?.setAttribute('open', '');
    return false;
  });
}
