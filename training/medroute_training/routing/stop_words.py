"""The stop words that the paper's method removes from replies: never a negation or a quantity."""

_WORDS = """
    a an the and or of to in on at for with as by is are was were be been am do does did
    i me my you your we it its this that these those there so just very really also well
    hi hello dear doctor please thanks thank ok okay oh
    的 了 吗 呢 吧 啊 呀 哦 嗯 啦 你好 您好 请问 谢谢 不客气 好的 医生 大夫 这个 那个 就是 然后
"""
STOP_WORDS = tuple(_WORDS.split())
