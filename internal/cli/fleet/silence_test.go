package fleet

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// dripping answers at once, and then sends a byte after each pause.
type dripping []time.Duration

func (pauses dripping) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		for _, pause := range pauses {
			select {
			case <-time.After(pause):
				_, _ = w.Write([]byte("x"))
			case <-r.Context().Done():
				_ = w.CloseWithError(r.Context().Err())
				return
			}
		}
		_ = w.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func TestOnlySilenceEndsAnAnswer(t *testing.T) {
	const short, long = 9 * time.Second, time.Hour
	for name, tt := range map[string]struct {
		query  string
		pauses dripping
		want   string
	}{
		"a slow answer":  {"", dripping{short, short, short}, "xxx"},
		"one that stops": {"", dripping{short, long}, "xno answer in 10s"},
		"a watch":        {"watch=true", dripping{long, long}, "xx"},
		"a followed log": {"follow=true", dripping{long}, "x"},
	} {
		synctest.Test(t, func(t *testing.T) {
			response, err := (&http.Client{Transport: giveUpAfter(10 * time.Second)(tt.pauses)}).Get("http://member.invalid/?" + tt.query)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			var got strings.Builder
			if _, err := io.Copy(&got, response.Body); err != nil {
				got.WriteString(err.Error())
			}
			if got.String() != tt.want {
				t.Errorf("%s: got %q, want %q", name, &got, tt.want)
			}
		})
	}
}
