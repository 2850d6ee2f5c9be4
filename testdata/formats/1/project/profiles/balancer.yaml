version: 1
payload: download
layers: [tool]
