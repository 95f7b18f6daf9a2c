package manager

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
)

func TestWhoMayReadProfiles(t *testing.T) {
	const near, far = "127.0.0.1:1000", "192.0.2.1:1000"
	for _, tt := range []struct {
		settings config.ServeSettings
		caller   string
		want     int
	}{
		{config.ServeSettings{}, near, http.StatusNotFound},
		{config.ServeSettings{LoopbackProfiling: true}, near, http.StatusOK},
		{config.ServeSettings{LoopbackProfiling: true}, "[::1]:1000", http.StatusOK},
		{config.ServeSettings{LoopbackProfiling: true}, far, http.StatusForbidden},
		{config.ServeSettings{Profiling: true}, far, http.StatusOK},
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/debug/pprof/heap", nil)
		request.RemoteAddr = tt.caller
		answer := httptest.NewRecorder()
		plainPorts(tt.settings)[0].handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(answer, request)
		if answer.Code != tt.want {
			t.Errorf("%+v from %s: got %d, want %d", tt.settings, tt.caller, answer.Code, tt.want)
		}
	}
}
