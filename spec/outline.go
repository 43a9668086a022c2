package spec

import (
	"strings"
	"sync"

	brokers "subfleet/drivers/registry"
	kinds "subfleet/handlers/registry"
	"subfleet/internal/setting"
)

// outline is the shapes of all brokers and handlers laid over each other, in
// every spelling. It says where secrets are, and what a YAML scalar means, even
// in a configuration that names no broker. A nil outline is an unknown place.
type outline struct {
	// kinds has a bit for each setting.Kind.
	kinds   uint
	address bool
	// fromFile means that the text here is no secret, but may come from a secret file.
	fromFile bool
	// names are the keys of fields, in the order of their declaration.
	names  []string
	fields map[string]*outline
	// item outlines the items of a list, and the values of a map.
	item *outline
}

// publishConnection takes the brokerConnection of whichever broker it names.
const publishConnection = "handler.publish.brokerConnection"

var configOutline = sync.OnceValue(func() *outline {
	root := &outline{}
	root.add(setting.ShapeOf(&configFields{}))
	for _, kind := range kinds.All {
		root.ensure("handler." + kind.Name).add(setting.ShapeOf(kind.NewConfig()))
	}
	for _, factory := range brokers.All {
		root.ensure("brokerConfig").add(setting.ShapeOf(factory.NewConfig()))
		if factory.NewTarget != nil {
			root.ensure(publishConnection).add(setting.ShapeOf(factory.NewTarget()))
		}
	}
	for i := len(spellings) - 1; i >= 0; i-- {
		*root.ensure(spellings[i].written) = *root.ensure(spellings[i].normal)
	}
	return root
})

var configurationOutline = sync.OnceValue(func() *outline {
	root := &outline{}
	root.add(setting.ShapeOf(&identity{}))
	root.add(setting.ShapeOf(&sharing{}))
	for _, name := range configOutline().names {
		*root.ensure(name) = *configOutline().fields[name]
	}
	return root
})

var subscriberOutline = sync.OnceValue(func() *outline {
	root := &outline{}
	root.add(setting.ShapeOf(&subscriberFields{}))
	*root.ensure("config") = *configOutline()
	return root
})

func (o *outline) add(shape *setting.Shape) {
	o.kinds |= 1 << shape.Kind
	o.fromFile = o.fromFile || shape.FromFile
	for _, field := range shape.Fields {
		inner := o.ensure(field.Name)
		inner.add(field.Shape)
		inner.address = inner.address || field.Address
	}
	if shape.Elem != nil {
		if o.item == nil {
			o.item = &outline{}
		}
		o.item.add(shape.Elem)
	}
}

// ensure returns the outline at path, which it makes if need be.
func (o *outline) ensure(path string) *outline {
	for name := range strings.SplitSeq(path, ".") {
		if o.fields == nil {
			o.fields = map[string]*outline{}
		}
		if o.fields[name] == nil {
			o.fields[name] = &outline{}
			o.names = append(o.names, name)
		}
		o = o.fields[name]
	}
	return o
}

func (o *outline) is(kind setting.Kind) bool { return o != nil && o.kinds&(1<<kind) != 0 }

// secret says whether a value here may be secret, wholly or in part.
func (o *outline) secret() bool { return o.is(setting.KindSecret) || o.is(setting.KindURL) }

// holdsSecret says whether value is to be treated as a secret. Plain text at a
// place that may also name a file is not.
func (o *outline) holdsSecret(value any) bool {
	members, _ := value.(object)
	return o.secret() || o != nil && o.fromFile && members["secret"] != nil
}

func (o *outline) field(name string) *outline {
	if o == nil {
		return nil
	}
	if field := o.fields[name]; field != nil || !o.is(setting.KindMap) {
		return field
	}
	return o.item
}

// at follows a path of field names with dots between them.
func (o *outline) at(path string) *outline {
	for name := range strings.SplitSeq(path, ".") {
		o = o.field(name)
	}
	return o
}

func (o *outline) items() *outline {
	if o == nil {
		return nil
	}
	return o.item
}

// branch returns value as an object whose members count one by one. An object
// that stands for a secret, or that a setting takes as any JSON, is a single value.
func (o *outline) branch(value any) (object, bool) {
	members, isObject := value.(object)
	single := o.holdsSecret(value) || o.is(setting.KindAny) && o.fields == nil
	return members, isObject && !single
}

// rewrite replaces, in place, each secret and address with what visit returns.
func (o *outline) rewrite(value any, path string, visit func(at *outline, path string, value any) any) any {
	if o == nil || value == nil {
		return value
	}
	if o.holdsSecret(value) || o.address && !o.item.secret() {
		return visit(o, path, value)
	}
	switch value := value.(type) {
	case object:
		for name, member := range value {
			if inner := o.field(name); inner.mayHoldSecrets() {
				value[name] = inner.rewrite(member, setting.Join(path, name), visit)
			}
		}
	case []any:
		for i, item := range value {
			if o.item.mayHoldSecrets() {
				value[i] = o.item.rewrite(item, itemPath(path, i), visit)
			}
		}
	}
	return value
}

// mayHoldSecrets spares rewrite the making of paths for plain values.
func (o *outline) mayHoldSecrets() bool {
	return o != nil && (o.fields != nil || o.item != nil || o.address || o.fromFile || o.secret())
}

// rewriteSecrets is rewrite for the places that may hold a secret.
func (o *outline) rewriteSecrets(within any, visit func(isURL bool, path string, value any) any) any {
	return o.rewrite(within, "", func(at *outline, path string, value any) any {
		if !at.holdsSecret(value) {
			return value
		}
		return visit(at.is(setting.KindURL) && !at.is(setting.KindSecret), path, value)
	})
}
