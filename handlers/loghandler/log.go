// Package loghandler writes messages to the worker's log.
package loghandler

import (
	"context"
	"encoding/base64"
	"log/slog"
	"unicode/utf8"

	"subfleet/handlers"
	"subfleet/internal/setting"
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
	for _, message := range call.Messages {
		attrs := []slog.Attr{slog.String("id", message.ID), slog.String("topic", message.Topic)}
		if message.Key != nil {
			attrs = append(attrs, bytesAttr("key", message.Key, len(message.Key)))
		}
		for _, header := range message.Headers {
			attrs = append(attrs, bytesAttr("header."+header.Name, header.Value, len(header.Value)))
		}
		if encoding := message.PayloadEncoding(); encoding != "" {
			attrs = append(attrs, slog.String("contentEncoding", encoding))
		}
		attrs = append(attrs, slog.Int("bytes", len(message.Payload)))
		if message.Payload != nil {
			attrs = append(attrs, bytesAttr("body", message.Payload, h.maxBody))
		}
		h.log.LogAttrs(ctx, slog.LevelInfo, "message", attrs...)
	}
	call.SetAll(handlers.Result{Outcome: handlers.Done})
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
