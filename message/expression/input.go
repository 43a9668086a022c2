package expression

import (
	"fmt"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// Input is a message as expressions see it. Each variable is worked out once,
// when first used. An Input is for one goroutine, and for many messages in turn.
type Input struct {
	msg                          *message.Decoded
	json, jsonKey, body, headers ref.Val
	// root is kept so that its index of members is reused.
	root  object
	found foundMembers
	meter meter
}

// maxKeptMembers keeps one huge object from pinning its index for good.
const maxKeptMembers = 1024

// Reset turns to another message. Reset(nil) lets go of the last one.
func (in *Input) Reset(msg *message.Decoded) {
	members := in.root.members[:0]
	if cap(members) > maxKeptMembers {
		members = nil
	}
	*in = Input{msg: msg, root: object{members: members}}
}

// JSON is the payload, as the variable json gives it.
func (in *Input) JSON() (Value, error) { return valueOrError((*variables)(in).payload()) }

// JSONKey is the key, as the variable jsonKey gives it.
func (in *Input) JSONKey() (Value, error) { return valueOrError((*variables)(in).key()) }

// Members is Value.Members for a part of the message. It copies no name, and does not
// scan the payload's own object a second time. visit must not evaluate an expression.
func (in *Input) Members(of Value, visit func(name []byte, value Value) (more bool)) {
	if root := &in.root; root.indexed && !root.sorted && len(of.text) > 0 && &of.text[0] == &root.source.text[0] {
		for _, part := range root.members {
			if name, _ := jsonscan.Unquoted(nil, part.Name.Of(of.text)); !visit(name, of.part(part.Value)) {
				return
			}
		}
	} else if of.text != nil && of.text[0] == '{' {
		for parts := jsonscan.Walk(of.text); parts.More(); {
			part := parts.Next()
			if name, _ := jsonscan.Unquoted(nil, part.Name.Of(of.text)); !visit(name, of.part(part.Value)) {
				return
			}
		}
	}
}

func valueOrError(value ref.Val) (Value, error) {
	if err, failed := value.(*types.Err); failed {
		return Value{}, explain(err)
	}
	return valueOf(value), nil
}

// variables is an Input with the methods that CEL calls.
type variables Input

func (*variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	msg := v.msg
	switch name {
	case meterName:
		return &v.meter, true
	case "json":
		return v.payload(), true
	case "jsonKey":
		return v.key(), true
	case "partition":
		return ifKnown(msg.Position, int64(msg.Position.Partition)), true
	case "offset":
		return ifKnown(msg.Position, msg.Position.Offset), true
	case "body":
		if v.body == nil {
			v.body = types.String(msg.Payload)
		}
		return v.body, true
	case "bodyIsNull":
		return types.Bool(msg.Payload == nil), true
	case "key":
		return types.String(msg.Key), true
	case "topic":
		return types.String(msg.Topic), true
	case "headers":
		if v.headers == nil {
			byName := make(map[string]string, len(msg.Headers))
			for _, header := range msg.Headers {
				byName[header.Name] = string(header.Value)
			}
			v.headers = types.NewStringStringMap(types.DefaultTypeAdapter, byName)
		}
		return v.headers, true
	case "id":
		return types.String(msg.ID), true
	case "time":
		if msg.Time.IsZero() {
			return types.NullValue, true
		}
		return types.Timestamp{Time: msg.Time.UTC()}, true
	}
	return nil, false
}

func ifKnown(position message.Position, number int64) ref.Val {
	if !position.Known {
		return types.NullValue
	}
	return types.Int(number)
}

func (v *variables) payload() ref.Val {
	if v.json != nil {
		return v.json
	}
	var err error
	v.root.found = &v.found
	if v.json, err = parse(v.msg.Payload, v.msg.PayloadMarks, &v.root); err != nil {
		v.json = faultf("the body is not JSON: %w%s", err, hintAtEncoding(v.msg))
	} else if v.msg.Payload != nil {
		v.msg.KnownJSON = len(jsonscan.TrimBOM(v.msg.Payload)) == len(v.msg.Payload)
	}
	return v.json
}

func hintAtEncoding(msg *message.Decoded) string {
	if encoding := msg.PayloadEncoding(); encoding != "" {
		return fmt.Sprintf("; its content encoding is %.40q, so set decoder.format to json", encoding)
	}
	return ""
}

func (v *variables) key() ref.Val {
	if v.jsonKey != nil {
		return v.jsonKey
	}
	text := v.msg.DecodedKey
	if text == nil {
		text = v.msg.Key
	}
	var err error
	if v.jsonKey, err = parse(text, v.msg.KeyMarks, new(object)); err != nil {
		v.jsonKey = faultf("the key is not JSON: %w; set keyDecoder, or use key for its text", err)
	}
	return v.jsonKey
}
