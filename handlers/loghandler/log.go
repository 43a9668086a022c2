// Package loghandler writes messages to the worker's log.
package loghandler

import (
	"context"
	"encoding/base64"
	"log/slog"
	"unicode/utf8"

	"subfleet/handlers"
	"subfleet/internal/setting"
	"subfleet/message"
)

// Kind is the log handler.
var Kind = handlers.Kind{Name: "log", Title: "Log", NewConfig: func() handlers.Config { return new(Config) }}

// Config is handler.log.
type Config struct {
	MaxBodyBytes setting.ByteSize `json:"maxBodyBytes" default:"4KiB" min:"0" max:"1MiB" doc:"How much of each body is written."`
}

// Traits implements handlers.Config.
func (*Config) Traits() handlers.Traits { return handlers.Traits{} }

// Open implements handlers.Config.
func (c *Config) Open(_ context.Context, env handlers.Env) (handlers.Handler, error) {
	return &handler{log: env.Log, maxBody: int(c.MaxBodyBytes)}, nil
}

type handler struct {
	log     *slog.Logger
	maxBody int
}

func (h *handler) Handle(ctx context.Context, call *handlers.Call) {
	for _, msg := range call.Messages {
		h.log.LogAttrs(ctx, slog.LevelInfo, "message", h.attrsOf(msg)...)
	}
	call.SetAll(handlers.Result{Outcome: handlers.Done})
}

func (h *handler) attrsOf(msg *message.Decoded) []slog.Attr {
	attrs := []slog.Attr{slog.String("id", msg.ID), slog.String("topic", msg.Topic)}
	if msg.Key != nil {
		attrs = append(attrs, bytesAttr("key", msg.Key, len(msg.Key)))
	}
	for _, header := range msg.Headers {
		attrs = append(attrs, bytesAttr("header."+header.Name, header.Value, len(header.Value)))
	}
	if encoding := msg.PayloadEncoding(); encoding != "" {
		attrs = append(attrs, slog.String("contentEncoding", encoding))
	}
	attrs = append(attrs, slog.Int("bytes", len(msg.Payload)))
	if msg.Payload != nil {
		attrs = append(attrs, bytesAttr("body", msg.Payload, h.maxBody))
	}
	return attrs
}

func bytesAttr(name string, value []byte, limit int) slog.Attr {
	end := min(len(value), limit)
	if !utf8.Valid(value) {
		return slog.String(name+"Base64", base64.StdEncoding.EncodeToString(value[:end]))
	}
	for end < len(value) && !utf8.RuneStart(value[end]) {
		end--
	}
	return slog.String(name, string(value[:end]))
}

func (*handler) Close(context.Context) error { return nil }
