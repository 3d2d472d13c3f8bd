//go:build deploy

package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func kubernetesProgram(t *testing.T, name string) string {
	return stack.CondaProgram(t, name, "kubernetes-server", "kubernetes-client", "etcd")
}

// startAPIServer starts Kubernetes' API server, with no node behind it, and returns a function that runs kubectl on it.
func startAPIServer(t *testing.T) (kubectl func(args ...string) (string, error)) {
	dir, etcd, peer, addr := stack.TempDir(t), "http://"+stack.FreeAddr(t), "http://"+stack.FreeAddr(t), stack.FreeAddr(t)
	stack.StartProcess(t, "etcd", exec.Command(kubernetesProgram(t, "etcd"), "--data-dir="+dir+"/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	stack.Check(t, "making a key", err)
	der, err := x509.MarshalECPrivateKey(key)
	stack.Check(t, "encoding a key", err)
	keyFile, token := stack.WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))), rand.Text()
	host, port, err := net.SplitHostPort(addr)
	stack.Check(t, "splitting an address", err)
	server := stack.StartProcess(t, "kube-apiserver", exec.Command(kubernetesProgram(t, "kube-apiserver"), "--etcd-servers="+etcd, "--cert-dir="+dir,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file="+stack.WriteFile(t, "tokens", token+",test,test,system:masters\n"),
		"--service-account-issuer=https://"+addr, "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile))

	kubectl = func(args ...string) (string, error) {
		out, err := exec.Command(kubernetesProgram(t, "kubectl"), append([]string{
			"--kubeconfig=" + os.DevNull, "--cache-dir=" + dir + "/cache", "--server=https://" + addr, "--certificate-authority=" + dir + "/apiserver.crt",
			"--token=" + token, "--warnings-as-errors",
		}, args...)...).CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, out)
		}
		return string(out), nil
	}
	stack.Eventually(t, func() error {
		if server.Exited() {
			t.Fatal("the API server has ended")
		} else if _, _, err := stack.Get(t, "http://"+addr); err != nil { // It answers that with a refusal, and more cheaply than kubectl asks.
			return err
		}
		_, err := kubectl("get", "namespace", "default")
		return err
	})
	return kubectl
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

// object has the fields of a ConfigMap and of a Deployment that the test looks at.
type object struct {
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas int
		Template struct{ Spec pod }
	}
}

type pod struct {
	Containers []container
	Volumes    []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Secret    struct{ Items []struct{ Path string } }
	}
}

type container struct {
	Args  []string
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Resources struct{ Limits struct{ Memory string } }
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

func TestKubernetesAdmitsTheManifestsAndWhatTheyRunIsValid(t *testing.T) {
	t.Parallel()
	kubectl := startAPIServer(t)
	must := func(args ...string) string {
		t.Helper()
		out, err := kubectl(args...)
		stack.Check(t, "running kubectl", err)
		return out
	}
	must("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
	if _, err := kubectl("create", "deployment", "careless", "--image=any", "--dry-run=server"); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
		t.Fatalf("a pod that may run as root gives %v", err)
	}
	must("apply", "--validate=strict", "--kustomize", path(t, "deploy/kubernetes"))

	for _, name := range []string{"walpost-connector", "walpost-sink"} {
		deployment := decode[object](t, must("get", "deployment", name, "--output=yaml"))
		pod := deployment.Spec.Template.Spec
		c := pod.Containers[0]
		if deployment.Spec.Replicas < 2 || c.Resources.Limits.Memory == "" {
			t.Errorf("%s lacks a second copy, or a limit", name)
		}
		if port := c.Ports[0]; !slices.Contains(c.Args, fmt.Sprintf("--http=:%d", port.Number)) ||
			c.Readiness.HTTPGet.Path != "/readyz" || c.Liveness.HTTPGet.Path != "/healthz" || c.Readiness.HTTPGet.Port != port.Name || c.Liveness.HTTPGet.Port != port.Name {
			t.Errorf("the probes of %s do not fit its arguments: %+v", name, c)
		}
		root := mount(t, pod, func(configMap string) object {
			return decode[object](t, must("get", "configmap", configMap, "--output=yaml"))
		})
		wantValid(t, slices.Replace(c.Args, 1, 2, root+c.Args[1]))
	}
}

// mount lays a pod's volumes out in a folder, which it returns, with the secrets' paths in them moved there too.
func mount(t *testing.T, p pod, configMap func(name string) object) (root string) {
	root = stack.TempDir(t)
	for _, volume := range p.Volumes {
		files := map[string]string{}
		if volume.ConfigMap.Name != "" {
			files = configMap(volume.ConfigMap.Name).Data
		}
		for _, item := range volume.Secret.Items {
			files[item.Path] = "secret"
		}
		for _, m := range p.Containers[0].Mounts {
			if m.Name != volume.Name {
				continue
			}
			stack.Check(t, "mounting", os.MkdirAll(root+m.Path, 0o700))
			for name, content := range files {
				stack.Check(t, "mounting", os.WriteFile(filepath.Join(root+m.Path, name), []byte(strings.ReplaceAll(content, "${directory:", "${directory:"+root)), 0o600))
			}
		}
	}
	return root
}
