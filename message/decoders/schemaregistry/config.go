package schemaregistry

import "subfleet/internal/setting"

// Config is a schema registry with Confluent's API.
type Config struct {
	URL         setting.URL    `json:"url" required:"true" doc:"The registry's address."`
	Username    string         `json:"username" file:"true" doc:"User, or API key, for Basic authentication."`
	Password    setting.Secret `json:"password" doc:"That user's password."`
	BearerToken setting.Secret `json:"bearerToken" doc:"Token for the Authorization header, in place of a user."`
	TLS         *setting.TLS   `json:"tls" doc:"Trust and client certificate for an https URL."`
}

// Check implements setting.Checker.
func (r *Config) Check() (problems setting.Problems) {
	if address, err := r.URL.ParseHTTP(); err != nil {
		problems.Add("url", "%s", err)
	} else if r.TLS != nil && address.Scheme != "https" {
		problems.Add("tls", "needs a url that begins with https://")
	}
	if r.Username != "" && r.BearerToken != "" {
		problems.Add("bearerToken", "cannot be used together with username")
	}
	if r.Username == "" && r.Password != "" {
		problems.Add("password", "needs a username")
	}
	return problems
}
