import sys

from keras_pong.cli import main

sys.exit(main())
