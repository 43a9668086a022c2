package expression

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"subfleet/message"
	"subfleet/message/jsonscan"
)

// Input is a message as expressions see it. Each variable is worked out once,
// when first used. An Input is for one goroutine, and for many messages in turn.
type Input struct {
	msg                 *message.Decoded
	json, body, headers ref.Val
	// root is kept so that its index of members is reused.
	root object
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

// variables is an Input with the methods that CEL calls.
type variables Input

func (*variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	msg := v.msg
	switch name {
	case "json":
		if v.json == nil {
			v.json = v.parse(msg.Payload)
		}
		return v.json, true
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

func (v *variables) parse(payload []byte) ref.Val {
	if payload == nil {
		return types.NullValue
	}
	unmarked := jsonscan.TrimBOM(payload)
	text := jsonscan.Trim(unmarked)
	isObject := len(text) > 0 && text[0] == '{'
	var err error
	if isObject {
		v.root.text, v.root.indexed = text, true
		v.root.members, err = jsonscan.Split(text, v.root.members)
	} else {
		err = jsonscan.Check(text)
	}
	if err != nil {
		return types.NewErr("the body is not JSON: %v", err)
	}
	v.msg.KnownJSON = len(unmarked) == len(payload)
	if isObject {
		return &v.root
	}
	return jsonValue(text)
}
