package wire

import "os"

// A connection that has been silent for 5 s is pinged, and closed if no answer comes in 8 s more. client-go would
// take 45 s, and can be told otherwise only through the environment. A value that the operator has set stays.
func init() {
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "5", "HTTP2_PING_TIMEOUT_SECONDS": "8"} {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, seconds) // It fails only for a malformed name.
		}
	}
}
