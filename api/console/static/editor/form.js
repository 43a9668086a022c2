// The editor's form, drawn from the settings that brokers and handlers declare.
import { h, replace } from '../dom.js';
import { plural } from '../format.js';
import { isObject, valueAt } from '../json.js';
import { checkbox, notice } from '../widgets.js';
import { brokerOf } from './draft.js';
import { control } from './fields.js';
import { copyOf } from './merge.js';
import { brokerTemplates, decoderTemplate, deliveryTemplate, handlerTemplates, objectTemplates } from './templates.js';

// The editor's own buttons and fields stand for these.
const decidedElsewhere = ['id', 'startOnCreation', 'desired', 'config'];

export function form(draft, settings, isNew) {
  const element = h('form.stack', { onsubmit: event => event.preventDefault() });
  const at = (...names) => [...draft.root, ...names];

  function redraw() {
    const focused = document.activeElement?.id;
    const unfolded = [...element.querySelectorAll('details[open]')].map(details => details.id);
    replace(element, general(), ['subscriber', 'configuration'].includes(draft.kind) && [
      unshown(), broker(), handler(),
      section('delivery', 'Delivery', null, settings.delivery, at('delivery'), deliveryTemplate),
      section('decoder', 'Decoder', null, settings.decoder, at('decoder'), decoderTemplate),
      section('keyDecoder', 'Key decoder', null, settings.decoder, at('keyDecoder'), decoderTemplate),
    ]);
    for (const id of unfolded) document.getElementById(id)?.setAttribute('open', '');
    document.getElementById(focused)?.focus({ preventScroll: true });
  }

  const frame = (path, label, input, doc, kind = '') => h(`.field${kind}`, { 'data-path': path.join('.') },
    label && h('label.name', { for: `field-${path.join('.')}` }, label), input,
    h('div', { id: `about-${path.join('.')}` }, h('p.problem'), h('p.effect'), doc && h('p.hint', doc)));

  function leaf(field, path, label, example) {
    const inherited = draft.inherited(path);
    const shown = inherited && [inherited.value].flat().map(value => typeof value === 'string' ? value : JSON.stringify(value)).join(', ');
    const placeholder = inherited ? `${shown} (from ${inherited.from})` : field.default ? `${field.default} (default)` : example && `such as ${example}`;
    const input = control(field, path, draft.get(path), placeholder, value => draft.set(path, value));
    const doc = field.kind === 'list' && !input.classList.contains('code') ? `${field.doc} One a line.` : field.doc;
    return frame(path, [label, field.required && draft.isSubscriber && !inherited && h('span.required', 'required')], input, doc);
  }

  // What is switched off is set aside, and comes back when it is switched on.
  function toggle(path, isOn) {
    draft.refit(path, isOn && { kind: 'any' });
    if (isOn && draft.get(path) == null) draft.set(path, {});
  }

  // A block, such as tls or batch, is on or off as a whole.
  function block(field, path, label) {
    draft.meaningful.add(path.join('.'));
    const inherited = draft.inherited(path);
    const onchange = ({ target }) => { toggle(path, target.checked); redraw(); };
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
    return h('section.card.padded.stack', { id: `section-${name}` }, title && h('h2', title),
      (chooser || pick(true).length > 0) && h('.fields', chooser, pick(true)),
      pick(false).length > 0 && h('details', { id: `more-${name}` }, h('summary', plural(pick(false).length, 'more setting')), h('.fields', pick(false))),
      setAside(name === 'handler' ? at('handler') : base));
  }

  function setAside(path) {
    const names = path.length ? draft.asideUnder(path) : [];
    return names.length > 0 && notice('warn', `Set aside, and not saved: ${names.join(', ')}. Choose what you had before to get that back.`);
  }

  function chooser(path, label, choices, chosen, inherited, choose) {
    const onchange = ({ target }) => { choose(target.value || undefined); redraw(); };
    return frame(path, label, h('select', { id: `field-${path.join('.')}`, onchange },
      h('option', { value: '' }, inherited ? `${inherited.value.title} (from ${inherited.from})` : draft.isSubscriber ? 'Choose…' : 'Not set here'),
      choices.map(({ id, title }) => h('option', { value: id, selected: id === chosen?.id }, title))));
  }

  // AMBSS's spellings are among these.
  function unshown() {
    const shown = ['id', 'sharedWith', '$ref', 'factory', 'brokerConfig', 'handler', 'delivery', 'decoder', 'keyDecoder'];
    const names = Object.keys(draft.get(at()) ?? {}).filter(name => !shown.includes(name));
    return names.length > 0 && notice('info', `The JSON view also has ${names.join(', ')}. The form leaves that as it is.`);
  }

  function general() {
    const { fields } = settings.objects[draft.kind];
    const template = objectTemplates[draft.kind];
    const id = leaf({ ...fields.find(({ name }) => name === 'id'), required: true }, ['id'], 'id', template.id);
    id.querySelector('input, textarea').readOnly = !isNew;
    const others = { fields: fields.filter(({ name }) => !decidedElsewhere.includes(name)) };
    return section('general', null, [id, draft.isSubscriber && references()], others, [], template);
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
      const next = settings.brokers.find(broker => broker.id === id) ?? inherited?.value;
      if (next) draft.refit(at('brokerConfig'), next.settings);
      draft.set(at('factory', 'id'), id);
    };
    const hidden = !chosen && draft.get(at('brokerConfig')) && h('p.hint', 'It has settings for a broker, which stay as they are. Choose a kind, or see them in the JSON view.');
    return section('broker', 'Broker', [chooser(at('factory', 'id'), 'Kind', settings.brokers, own, inherited, choose), hidden],
      chosen?.settings, at('brokerConfig'), brokerTemplates[chosen?.id]);
  }

  function handler() {
    const kindOf = config => settings.handlers.find(({ id }) => isObject(valueAt(config, ['handler', id])));
    const own = kindOf(draft.get(at()));
    const inherited = draft.inheritedBy(kindOf);
    const chosen = own ?? inherited?.value;
    if (own) draft.meaningful.add(at('handler', own.id).join('.'));
    const choose = id => {
      if (own) toggle(at('handler', own.id), false);
      if (id) toggle(at('handler', id), true);
    };
    return section('handler', 'Handler', chooser(at('handler'), 'Kind', settings.handlers, own, inherited, choose),
      chosen?.id === 'publish' ? publishing(chosen.settings) : chosen?.settings, at('handler', chosen?.id), handlerTemplates[chosen?.id]);
  }

  const targets = settings.brokers.filter(({ target }) => target);

  // The publish handler's connection has the settings of the broker that it names.
  function publishTarget() {
    const path = at('handler', 'publish', 'factory', 'id');
    return targets.find(({ id }) => id === (draft.get(path) ?? draft.inherited(path)?.value))?.target;
  }

  function publishing({ fields }) {
    return { fields: fields.map(field => ({
      factory: { ...field, fields: [{ ...field.fields?.[0], enum: targets.map(({ id }) => id) }] },
      brokerConnection: { ...field, ...publishTarget() },
    })[field.name] ?? field) };
  }

  element.onchange = ({ target }) => {
    if (!target.id.endsWith('publish.factory.id')) return;
    if (publishTarget()) draft.refit(at('handler', 'publish', 'brokerConnection'), publishTarget());
    redraw();
  };
  // What was set when the form was opened stays in view, and nothing jumps as it is filled in.
  const opened = copyOf(draft.document);
  redraw();
  return element;
}
