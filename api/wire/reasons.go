package wire

// ReasonCode is for programs what state.reason is for people. The text of a
// reason may change in any release, and its code does not.
type ReasonCode string

// The view subscriber_states works these out.
const (
	ReasonNoWorker         ReasonCode = "noWorker"
	ReasonWaitingForWorker ReasonCode = "waitingForWorker"
	ReasonWorkersDraining  ReasonCode = "workersDraining"
	ReasonNoSuitableWorker ReasonCode = "noSuitableWorker"
	ReasonFilterDropsAll   ReasonCode = "filterDropsAll"
	ReasonRollingEdit      ReasonCode = "rollingEdit"
)

// A worker's supervisor reports these.
const (
	ReasonBrokerError      ReasonCode = "brokerError"
	ReasonBrokerSilent     ReasonCode = "brokerSilent"
	ReasonOtherFleet       ReasonCode = "otherFleet"
	ReasonDatabaseError    ReasonCode = "databaseError"
	ReasonSettingsUnusable ReasonCode = "settingsUnusable"
	ReasonHandlerNotOpened ReasonCode = "handlerNotOpened"
	ReasonStoppedByHandler ReasonCode = "stoppedByHandler"
	ReasonReplicaLimit     ReasonCode = "replicaLimit"
	ReasonIsolated         ReasonCode = "isolated"
	ReasonKillsWorkers     ReasonCode = "killsWorkers"
)

// The delivery engine reports these.
const (
	ReasonHandlerUnavailable ReasonCode = "handlerUnavailable"
	ReasonHandlerFails       ReasonCode = "handlerFails"
	ReasonHandlerHangs       ReasonCode = "handlerHangs"
	ReasonDecoderUnavailable ReasonCode = "decoderUnavailable"
	ReasonKeysBlocked        ReasonCode = "keysBlocked"
	ReasonParkingFull        ReasonCode = "parkingFull"
	ReasonHandlerOverloaded  ReasonCode = "handlerOverloaded"
	ReasonDeadLetterLimit    ReasonCode = "deadLetterLimit"
)

// HasOwnErrorMessage reports whether state.errorMessage is the broker's or ours.
// Any other may be a handler's answer, which can quote a payload.
func (c ReasonCode) HasOwnErrorMessage() bool {
	switch c {
	case ReasonNotAllowed, ReasonBrokerError, ReasonOtherFleet, ReasonDatabaseError, ReasonSettingsUnusable, ReasonHandlerNotOpened, ReasonKillsWorkers:
		return true
	}
	return false
}
