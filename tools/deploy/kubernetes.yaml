# A pool of nodes, which jobs reach with `--nodes headrace`. It needs your image, a volume claim
# called `datasets`, and: kubectl create secret generic headrace-key --from-file=cluster.key
apiVersion: v1
kind: Service
metadata:
  name: headrace
spec:
  clusterIP: None  # The name resolves to every ready pod.
  selector: {app: headrace}
  ports:
    - {name: node, port: 7410}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headrace
spec:
  replicas: 4
  selector:
    matchLabels: {app: headrace}
  template:
    metadata:
      labels: {app: headrace}
    spec:
      terminationGracePeriodSeconds: 30  # A node drains for up to 20 seconds.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65534, fsGroup: 65534}
      containers:
        - name: node
          image: headrace
          args:
            - node
            - --listen=0.0.0.0:7410
            - --metrics=0.0.0.0:7411
            - --threads=$(CPUS)  # A CPU request does not show as a number of cores.
            - --data-root=/data
            - --key-file=/etc/headrace/cluster.key
          env:
            - name: CPUS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
            - {name: HEADRACE_CACHE_DIR, value: /var/cache/headrace}
            # The volume shows the room of the whole disk, and passing its own limit evicts the pod.
            - {name: HEADRACE_CACHE_LIMIT_MIB, value: "16384"}
          ports:
            - {name: node, containerPort: 7410}
            - {name: metrics, containerPort: 7411}
          resources:
            requests: {cpu: "8", memory: 4Gi, ephemeral-storage: 20Gi}
            limits: {memory: 4Gi}  # Without it, the node would size its buffers by the host.
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: key, mountPath: /etc/headrace, readOnly: true}
            - {name: cache, mountPath: /var/cache/headrace}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 20Gi}
        - name: data
          persistentVolumeClaim: {claimName: datasets, readOnly: true}
        - name: key
          secret: {secretName: headrace-key, defaultMode: 0440}
