package gateway

import (
	"net"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestValidate(t *testing.T) {
	for _, tt := range []struct {
		settings Settings
		want     string
	}{
		{Settings{}, ""},
		{Settings{Listen: ":8443", Advertise: "hub-0.hub:8443"}, ""},
		{Settings{Listen: "8443"}, "--gateway-listen"},
		{Settings{Listen: ":0"}, "--gateway-listen"},
		{Settings{Listen: ":8443", Advertise: ":8443"}, "--gateway-advertise"},
		{Settings{CertificateLifetime: metav1.Duration{Duration: -time.Hour}}, "certificateLifetime"},
	} {
		err := tt.settings.Validate()
		if (err == nil) != (tt.want == "") || (err != nil && !strings.Contains(err.Error(), tt.want)) {
			t.Errorf("%+v: got %v, want %q", tt.settings, err, tt.want)
		}
	}
}

func TestAProcessThatCannotListenDoesNotStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for _, address := range []string{"", taken.Addr().String()} {
		if _, err := (Settings{Listen: address}).advertised(); err == nil || !strings.Contains(err.Error(), "--gateway-listen") {
			t.Errorf("%q: got %v", address, err)
		}
	}
	if !Controller(Settings{}).OptIn {
		t.Error("the gateway runs unasked")
	}
}
