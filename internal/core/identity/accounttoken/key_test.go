package accounttoken

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/util/keyutil"
)

func TestAKeyThatHasBeenReadOutlastsItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "sa.key")
	equipped := Controller(file, "", "").Equipped
	if equipped() == nil {
		t.Error("it is equipped before there is a key")
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(file); err != nil {
		t.Fatal(err)
	}
	if err := equipped(); err != nil {
		t.Errorf("with the file: %v", err)
	}
	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	if err := equipped(); err != nil {
		t.Errorf("after the file has gone: %v", err)
	}
}
