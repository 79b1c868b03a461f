subdir('ckptctl')
