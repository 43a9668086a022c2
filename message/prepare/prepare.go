// Package prepare decodes, filters and keys a message. It is all that happens
// to one between its broker and the queue of its key, and it needs no engine.
package prepare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"subfleet/message"
	"subfleet/message/decoders"
	"subfleet/message/expression"
	"subfleet/message/jsonscan"
)

// Steps is what one subscriber does with each message. It is safe for
// concurrent use. A step that is nil is left out.
type Steps struct {
	// MaxBytes bounds a body, and what it and the key are decoded to.
	MaxBytes            int
	Decoder, KeyDecoder decoders.Decoder
	Filter, Key         *expression.Program
}

// Result is what the steps found out about a message.
type Result struct {
	// Filtered means that the filter dropped the message.
	Filtered bool
	// Key is what Steps.Key gave.
	Key string
	// Refusal is set if the message must become a dead letter.
	Refusal *Refusal
}

// Refusal is why no call can be made for a message.
type Refusal struct {
	// Cause is the same for all messages that fail in one way.
	Cause string
	// Setting is the path in config of the setting that failed.
	Setting string
	// Decoded means that the message got past the decoders.
	Decoded bool
	Err     error
}

const causeTooLarge, settingMaxBytes = "message too large", "delivery.maxMessageBytes"

// Apply fills in the rest of msg from its Message. The expressions use in,
// which a caller keeps for its next message. An error is no fault of the
// message: ctx has ended, or it wraps decoders.ErrUnavailable.
func (s *Steps) Apply(ctx context.Context, msg *message.Decoded, in *expression.Input) (Result, error) {
	msg.Payload, msg.PayloadType = msg.Body, msg.ContentType
	if !isPlausible(msg.Time) {
		msg.Time = time.Time{}
	}
	if len(msg.Body) > s.MaxBytes {
		return refuse(settingMaxBytes, causeTooLarge, fmt.Errorf("its body has %d bytes, and delivery.maxMessageBytes is %d", len(msg.Body), s.MaxBytes)), nil
	}
	if s.Decoder != nil {
		if err := s.decodeBody(ctx, msg); err != nil {
			return s.notDecoded(ctx, "decoder", "cannot be decoded", err)
		}
	}
	if s.KeyDecoder != nil {
		if err := s.decodeKey(ctx, msg); err != nil {
			return s.notDecoded(ctx, "keyDecoder", "its key cannot be decoded", err)
		}
	}
	if s.Filter == nil && s.Key == nil {
		return Result{}, nil
	}
	in.Reset(msg)
	result := s.evaluate(in)
	msg.OrderingKey = result.Key
	return result, nil
}

func (s *Steps) decodeBody(ctx context.Context, msg *message.Decoded) error {
	out, err := s.Decoder.Decode(ctx, decoders.Input{Data: msg.Body, Encoding: msg.ContentEncoding, Headers: msg.Headers, MaxBytes: s.MaxBytes})
	if err != nil {
		return err
	}
	msg.Payload, msg.PayloadMarks, msg.Inflated = out.Data, out.Marks, true
	if out.Type != "" {
		msg.PayloadType = out.Type
	}
	msg.KnownJSON = out.Data != nil && out.Type == decoders.JSONType
	return nil
}

func (s *Steps) decodeKey(ctx context.Context, msg *message.Decoded) error {
	out, err := s.KeyDecoder.Decode(ctx, decoders.Input{Data: msg.Key, IsKey: true, Headers: msg.Headers, MaxBytes: s.MaxBytes})
	if err != nil {
		return err
	}
	// The copy lets go of the driver's buffer, of which a JSON key is a part.
	msg.DecodedKey, msg.KeyMarks = bytes.Clone(out.Data), out.Marks
	if out.Data != nil && out.Type == decoders.TextType {
		msg.DecodedKey = jsonscan.AppendString(nil, out.Data)
	}
	return nil
}

func (s *Steps) notDecoded(ctx context.Context, setting, cause string, err error) (Result, error) {
	switch {
	case errors.Is(err, decoders.ErrUnavailable) || ctx.Err() != nil:
		return Result{}, err
	case errors.Is(err, decoders.ErrTooLarge):
		return refuse(settingMaxBytes, causeTooLarge, fmt.Errorf("once decoded it would pass delivery.maxMessageBytes, which is %d", s.MaxBytes)), nil
	}
	return refuse(setting, cause, err), nil
}

func (s *Steps) evaluate(in *expression.Input) (result Result) {
	if s.Filter != nil {
		keep, err := s.Filter.Bool(in)
		if err != nil {
			return expressionFailed("delivery.filter", err)
		}
		result.Filtered = !keep
	}
	if s.Key != nil && !result.Filtered {
		var err error
		if result.Key, err = s.Key.Key(in); err != nil {
			return expressionFailed("delivery.key", err)
		}
	}
	return result
}

func refuse(setting, cause string, err error) Result {
	return Result{Refusal: &Refusal{Cause: cause, Setting: setting, Err: err}}
}

func expressionFailed(setting string, err error) Result {
	return Result{Refusal: &Refusal{Cause: setting + " failed", Setting: setting, Decoded: true, Err: err}}
}

// TakeDecoders goes on with those of the same settings with other secrets, while messages
// are being decoded. renewed needs no Close.
func (s *Steps) TakeDecoders(renewed *Steps) {
	decoders.Replace(s.Decoder, renewed.Decoder)
	decoders.Replace(s.KeyDecoder, renewed.KeyDecoder)
}

// Close closes the decoders.
func (s *Steps) Close() {
	for _, decoder := range []decoders.Decoder{s.Decoder, s.KeyDecoder} {
		if decoder != nil {
			decoder.Close()
		}
	}
}
