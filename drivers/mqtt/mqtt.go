// Package mqtt is the driver for MQTT 5 and MQTT 3.1.1.
//
// It uses the packet codecs of the two Paho libraries, but not their clients.
// Those time out on pings while their reader is held back, so they cannot give
// back-pressure, and they acknowledge on a timer or with one write a message.
package mqtt

import (
	"subfleet/drivers"
)

// AMBSS error codes, which are the same for both versions.
const (
	codeConnect    = -403
	codeSubscribe  = -404
	codeLost       = -501
	codeDisconnect = -502
)

var programCodes = drivers.ProgramCodes{CannotStart: -405, StartRefused: -406}

// Factory5 describes MQTT 5.
var Factory5 = drivers.Factory{
	ID:           "mqtt5",
	Title:        "MQTT 5",
	NewConfig:    func() drivers.Config { return &Config5{} },
	NewTarget:    func() drivers.Target { return &Target5{} },
	Capabilities: drivers.Capabilities{Keeps: true, Headers: true, RepeatedHeaders: true, ConfirmedPublish: true},
	ProgramCodes: programCodes,
}

// Factory3 describes MQTT 3.1.1.
var Factory3 = drivers.Factory{
	ID:           "mqtt3",
	Title:        "MQTT 3.1.1",
	NewConfig:    func() drivers.Config { return &Config3{} },
	NewTarget:    func() drivers.Target { return &Target3{} },
	Capabilities: drivers.Capabilities{Keeps: true, ConfirmedPublish: true},
	ProgramCodes: programCodes,
}
