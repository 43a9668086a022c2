package decoders

import (
	"subfleet/drivers"
)

// Config is the document's decoder section.
type Config struct {
	Format string `json:"format" default:"raw" enum:"raw" doc:"How bodies are read."`
}

// Open returns the decoder, or nil if bodies are passed on as they are.
func (c *Config) Open(drivers.Env) (Decoder, error) {
	return nil, nil
}
